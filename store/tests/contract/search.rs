//! Finding runs by their content.

use std::sync::Arc;

use backtrail_domain::Value;

use crate::support::{
    ANALYSER, add_run, add_run_with_content, analysed, append, each_back_end, list, search, span,
    summary, trace,
};

#[test]
fn search_finds_text_in_any_case_script_or_escaping() {
    let plain = format!("{} said \"ZOË\nwants\" a 急須", "long ".repeat(800));
    let escaped = r#"[{"content": "said \"Zo\u00eb\nwants\" a \u6025\u9808 100%"}]"#;
    each_back_end(|store| {
        add_run_with_content(store, "plain", &plain);
        add_run_with_content(store, "escaped", escaped);

        assert_eq!(search(store, "LONG  SAID"), ["plain"]);
        for text in ["zoë", "急須", "said \"zoë\nwants\""] {
            assert_eq!(search(store, text), ["escaped", "plain"], "{text}");
        }
        assert_eq!(search(store, "0%"), ["escaped"]);
        assert!(search(store, "tries").is_empty(), "keys are not content");

        let with_tries = |value: &str| {
            let attribute = ("tries".to_owned(), value.to_owned());
            list(store, |query| query.attributes = vec![attribute])
        };
        assert_eq!(with_tries("3"), ["escaped", "plain"]);
        assert!(with_tries("4").is_empty());
    });
}

#[test]
fn search_pages_in_order_through_many_runs() {
    let mut traces = Vec::new();
    let mut runs = Vec::new();
    for number in 0..900_u64 {
        let name = number.to_string();
        let content = if number % 100 == 0 { "needle" } else { "hay" };
        traces.push(trace(&name, vec![span(&name, 0).with("said", content)]));

        let mut summary = summary(&name);
        summary.start_unix_ms = number;
        runs.push(analysed(summary, 1));
    }
    each_back_end(|store| {
        store.append(traces.clone()).unwrap();
        store.save(&runs, ANALYSER, 1).unwrap();

        let page = list(store, |query| {
            query.text = Some("needle".to_owned());
            query.limit = 7;
        });
        assert_eq!(page, ["800", "700", "600", "500", "400", "300", "200"]);
    });
}

#[test]
fn an_attribute_is_found_by_how_its_value_reads_whatever_its_type() {
    let long = "a long value, \"quoted\" ".repeat(9);
    let values = [
        (Value::Int(-7777), "-7777"),
        (Value::from("7777"), "7777"),
        (Value::Double(0.5), "0.5"),
        (Value::Double(3.0), "3.0"),
        (Value::Double(f64::INFINITY), "Infinity"),
        (Value::Bool(true), "true"),
        (Value::Empty, "null"),
        (Value::Bytes(vec![0xab, 1]), "ab01"),
        (
            Value::List(vec![Value::Int(1), Value::from("a")]),
            r#"[1,"a"]"#,
        ),
        (Value::from(long.as_str()), &long),
    ];
    each_back_end(|store| {
        for (value, name) in &values {
            let mut of_resource = span(name, 1);
            Arc::make_mut(&mut of_resource.origin)
                .resource
                .attributes
                .push("host", value.clone());
            append(
                store,
                trace(
                    name,
                    vec![of_resource, span(name, 2).with("own", value.clone())],
                ),
            );
            add_run(store, name);
        }
        for (_, written) in &values {
            for key in ["own", "host"] {
                let attribute = (key.to_owned(), (*written).to_owned());
                assert_eq!(
                    list(store, |query| query.attributes = vec![attribute]),
                    [*written]
                );
            }
        }
    });
}

#[test]
fn shared_text_finds_every_run_that_has_it_and_an_image_is_not_searched() {
    let history = format!(r#"["{} R\u0026D desk"]"#, "Please call the ".repeat(9));
    let image = format!(
        r#"["Checkout: data:image/png;base64,{}"]"#,
        "desk".repeat(20_000)
    );
    each_back_end(|store| {
        for (name, content) in [
            ("first", &history),
            ("picture", &image),
            ("later", &history),
        ] {
            add_run_with_content(store, name, content);
        }
        for text in ["r&d", "desk"] {
            assert_eq!(search(store, text), ["later", "first"], "{text}");
        }
        assert_eq!(search(store, "checkout"), ["picture"]);
    });
}
