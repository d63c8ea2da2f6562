//! Notes on runs and on their steps.

use backtrail_domain::{SpanId, StepId};
use backtrail_store::NoteSubject;

use backtrail_store::Channel;

use crate::support::{add_run, each_back_end, id, note, post};

#[test]
fn each_subject_has_one_note_until_an_empty_one_removes_it() {
    let span_id = SpanId::derive(&["asking"]);
    let subjects = [
        NoteSubject::Run,
        NoteSubject::StepNumber(3),
        NoteSubject::Step(StepId::Span(span_id)),
        NoteSubject::Step(StepId::Requested {
            by: span_id,
            call: "it's a/call: #2".to_owned(),
        }),
    ];
    each_back_end(|store| {
        add_run(store, "a");
        for subject in &subjects {
            store.annotate(id("a"), subject, &note("draft")).unwrap();
            store.annotate(id("a"), subject, &note("final")).unwrap();
        }
        for (removed, subject) in subjects.iter().enumerate() {
            let notes = store.notes(id("a")).unwrap();
            assert_eq!(notes.len(), subjects.len() - removed);
            assert!(
                notes.contains(&(subject.clone(), note("final"))),
                "{subject:?}"
            );
            store.annotate(id("a"), subject, &note("")).unwrap();
        }
        assert_eq!(store.notes(id("a")).unwrap(), []);
    });
}

#[test]
fn only_traces_with_numbered_notes_are_listed_as_such() {
    each_back_end(|store| {
        add_run(store, "numbered");
        add_run(store, "lasting");
        let step = NoteSubject::Step(StepId::Span(SpanId::derive(&["0"])));
        for subject in [NoteSubject::Run, step] {
            store.annotate(id("lasting"), &subject, &note("a")).unwrap();
        }
        store.pin(id("lasting"), true).unwrap();
        store
            .enqueue(Channel::Webhook, &[post("lasting", "7")])
            .unwrap();

        let numbered = [1, 10].map(NoteSubject::StepNumber);
        for subject in &numbered {
            store.annotate(id("numbered"), subject, &note("a")).unwrap();
        }
        for subject in &numbered {
            assert_eq!(
                store.traces_with_numbered_notes().unwrap(),
                [id("numbered")]
            );
            store.annotate(id("numbered"), subject, &note("")).unwrap();
        }
        assert_eq!(store.traces_with_numbered_notes().unwrap(), []);
    });
}
