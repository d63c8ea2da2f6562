//! What an empty store shows.

use leptos::prelude::*;

use crate::parts::command;

pub(super) fn view() -> AnyView {
    view! {
        <div class="welcome">
            <h1>"No runs yet"</h1>
            <p class="muted">"Runs appear here as their spans arrive."</p>
            <section class="card">
                <h2>"Point your agent here"</h2>
                <p>"Any framework that exports OpenTelemetry works. Set these where it runs:"</p>
                <div data-with-origin>{command("export OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318".to_owned())}</div>
                {command("export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf".to_owned())}
                <p class="muted">"Replay needs message content in the trace. docs/frameworks.md has the switch for each framework."</p>
            </section>
            <section class="card drop">
                <h2>"Or drop a file"</h2>
                <p>"OTLP in any encoding, Jaeger JSON, or a Claude Code transcript."</p>
                <label class="field"><span>"Choose files"</span><input type="file" multiple data-import/></label>
            </section>
            <section class="card">
                <h2>"Or look at examples"</h2>
                {command("backtrail demo".to_owned())}
            </section>
        </div>
    }
    .into_any()
}
