//! A made-up day of an invoicing agent, as a Python program would export it.
//!
//! Version 1.1 comes out in the evening, and crashes on orders from Norway. Both versions now and
//! then answer after their mail server has failed.

use std::sync::Arc;

use backtrail_domain::{
    Attributes, Batch, Event, Json, Message, Origin, Part, Role, Span, SpanId, ToolRequest,
    ToolResult, TraceId,
};
use serde_json::json;

const RUNS: u64 = 240;
const FIRST_RUN_OF_NEW_VERSION: u64 = 160;
const MILLISECOND_NS: u64 = 1_000_000;
const BETWEEN_RUNS_NS: u64 = 6 * 60_000 * MILLISECOND_NS;
const WAVE_NS: f64 = 25.0 * 60e9;
const COUNTRIES: [&str; 5] = ["DE", "NO", "FR", "NO", "NL"];
const STACK: &str = r#"Traceback (most recent call last):
  File "/app/worker.py", line 41, in handle
    answer = agent.run(task)
  File "/app/agent.py", line 27, in vat_rate
    return rate_for(order_id)
  File "/app/tax.py", line 12, in rate_for
    raise LookupError(f"no tax region for order {order_id}")
LookupError: "#;

pub(super) fn a_day_of_runs(now_ns: u64) -> Batch {
    let mut batch = Batch::default();
    for number in 0..RUNS {
        // Traffic comes in waves.
        let lead = (1.0 + (number as f64 / 9.0).sin()) * WAVE_NS;
        let start_ns = now_ns - (RUNS - number) * BETWEEN_RUNS_NS - lead as u64;
        batch.spans.extend(Invoicing::new(number, start_ns).run());
    }
    batch
}

struct Invoicing {
    number: u64,
    origin: Arc<Origin>,
    order: String,
    messages: Vec<Message>,
    start_ns: u64,
    now_ns: u64,
    spans: Vec<Span>,
}

impl Invoicing {
    fn new(number: u64, start_ns: u64) -> Self {
        let version = if number < FIRST_RUN_OF_NEW_VERSION {
            "1.0"
        } else {
            "1.1"
        };
        let mut origin = Origin::new("billing", "demo");
        origin.resource.attributes.push("service.version", version);
        origin
            .resource
            .attributes
            .push("deployment.environment.name", "production");

        let order = format!(
            "{}-{}",
            COUNTRIES[number as usize % COUNTRIES.len()],
            4000 + 37 * number
        );
        let messages = vec![
            Message::from_text(
                Role::System,
                "Make the invoice that the customer asks for, and mail it.",
            ),
            Message::from_text(Role::User, format!("I need an invoice for order {order}.")),
        ];
        Self {
            number,
            origin: Arc::new(origin),
            order,
            messages,
            start_ns,
            now_ns: start_ns,
            spans: Vec::new(),
        }
    }

    fn run(mut self) -> Vec<Span> {
        if self.number >= FIRST_RUN_OF_NEW_VERSION && self.order.starts_with("NO") {
            let message = format!("no tax region for order {}", self.order);
            self.call_tool("vat_rate", Err(&format!("LookupError: {message}")));
            let agent = self.agent_span();
            self.spans.push(crashed(agent, &message));
            return self.spans;
        }

        self.call_tool("vat_rate", Ok(json!({"per_cent": 19})));
        if self.number.is_multiple_of(29) {
            self.call_tool(
                "send_invoice",
                Err("the mail server did not answer in 30 s"),
            );
        } else {
            self.call_tool("send_invoice", Ok(json!({"status": "sent"})));
        }
        self.call_model(Part::text("Your invoice is on its way."));
        let agent = self.agent_span();
        self.spans.push(agent);
        self.spans
    }

    fn call_model(&mut self, reply: Part) {
        let input = json!(self.messages).to_string();
        self.messages
            .push(Message::new(Role::Assistant, vec![reply]));
        let output = json!(self.messages.last().into_iter().collect::<Vec<_>>()).to_string();

        let span = self
            .next_span("chat", "gpt-4o", 600 + self.number * 131 % 900)
            .with("gen_ai.request.model", "gpt-4o")
            .with("gen_ai.usage.input_tokens", 1200 + input.len() as u64)
            .with("gen_ai.usage.output_tokens", output.len() as u64 / 4)
            .with("gen_ai.input.messages", input)
            .with("gen_ai.output.messages", output);
        self.spans.push(span);
    }

    /// With the model call that asks for it.
    fn call_tool(&mut self, name: &str, outcome: Result<Json, &str>) {
        let id = format!("call_{}", self.spans.len());
        let arguments = json!({"order_id": self.order});
        self.call_model(Part::ToolRequest(ToolRequest {
            id: Some(id.clone()),
            name: name.to_owned(),
            arguments: arguments.clone(),
        }));

        let span = self
            .next_span("execute_tool", name, 80 + self.number * 17 % 200)
            .with("gen_ai.tool.name", name)
            .with("gen_ai.tool.call.id", id.as_str())
            .with("gen_ai.tool.call.arguments", arguments.to_string());
        self.spans.push(match &outcome {
            Ok(result) => span.with("gen_ai.tool.call.result", result.to_string()),
            Err(error) => span.failed(*error),
        });

        let result = ToolResult {
            id: Some(id),
            is_error: outcome.is_err(),
            response: outcome.unwrap_or_else(Json::from),
        };
        self.messages
            .push(Message::new(Role::Tool, vec![Part::ToolResult(result)]));
    }

    fn next_span(&mut self, operation: &str, name: &str, duration_ms: u64) -> Span {
        let start_ns = self.now_ns;
        self.now_ns += duration_ms * MILLISECOND_NS;
        let id = SpanId::derive(&[&self.spans.len().to_string()]);
        self.span(id, operation, name)
            .under(SpanId::derive(&["agent"]))
            .during(start_ns, self.now_ns)
    }

    fn agent_span(&self) -> Span {
        self.span(SpanId::derive(&["agent"]), "invoke_agent", "invoices")
            .during(self.start_ns, self.now_ns)
            .with("gen_ai.agent.name", "invoices")
            .with("user.id", format!("customer-{}", self.number * 7 % 23))
    }

    fn span(&self, id: SpanId, operation: &str, name: &str) -> Span {
        let run = TraceId::derive(&["demo invoice", &self.number.to_string()]);
        Span::new(self.origin.clone(), run, id, format!("{operation} {name}"))
            .with("gen_ai.operation.name", operation)
    }
}

fn crashed(mut span: Span, message: &str) -> Span {
    let mut attributes = Attributes::default();
    attributes.push("exception.type", "LookupError");
    attributes.push("exception.message", message);
    attributes.push("exception.stacktrace", format!("{STACK}{message}"));
    span.events.push(Event {
        name: "exception".to_owned(),
        time_ns: span.end_ns,
        attributes,
        ..Event::default()
    });
    span.failed(format!("LookupError: {message}"))
}
