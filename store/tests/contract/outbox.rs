//! The outbox, and entries that belong to no trace.

use backtrail_store::{Channel, Shelf};

use crate::support::{add_run, each_back_end, id, post};

#[test]
fn a_post_waits_until_it_is_delivered_and_is_never_added_again() {
    each_back_end(|store| {
        let posts = [post("a", "second"), post("a", "first"), post("b", "first")];
        store.enqueue(Channel::Webhook, &posts).unwrap();
        store.enqueue(Channel::Webhook, &posts).unwrap();
        store.compact().unwrap();
        assert_eq!(store.outbox(Channel::Webhook, 9).unwrap(), posts);
        assert_eq!(store.outbox(Channel::Alert, 9).unwrap(), []);

        store.mark_delivered(Channel::Webhook, &posts[..2]).unwrap();
        store.enqueue(Channel::Webhook, &posts).unwrap();
        assert_eq!(store.outbox(Channel::Webhook, 9).unwrap(), posts[2..]);
    });
}

#[test]
fn a_post_outlasts_its_run_expiring_but_not_its_deletion() {
    each_back_end(|store| {
        for name in ["expired", "deleted"] {
            add_run(store, name);
            store.enqueue(Channel::Webhook, &[post(name, "x")]).unwrap();
        }

        assert_eq!(
            store.delete_unpinned(&[id("expired")]).unwrap(),
            [id("expired")]
        );
        store.delete(&[id("deleted")]).unwrap();

        assert_eq!(
            store.outbox(Channel::Webhook, 9).unwrap(),
            [post("expired", "x")]
        );
    });
}

#[test]
fn an_entry_is_replaced_and_removed() {
    each_back_end(|store| {
        for (name, value) in [
            ("a'", Some("1")),
            ("b", Some("2")),
            ("a'", Some("3")),
            ("b", None),
        ] {
            store.set_entry(Shelf::Problems, name, value).unwrap();
        }
        store.compact().unwrap();

        let entries = Vec::from_iter(store.entries(Shelf::Problems).unwrap());
        assert_eq!(entries, [("a'".to_owned(), "3".to_owned())]);
    });
}
