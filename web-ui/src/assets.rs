//! The styles and scripts, embedded in the binary.

use std::sync::LazyLock;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::Engine;
use sha2::{Digest, Sha256};

pub(crate) const STYLE: &str = concat!(
    include_str!("../assets/base.css"),
    include_str!("../assets/top-bar.css"),
    include_str!("../assets/controls.css"),
    include_str!("../assets/prose.css"),
    include_str!("../assets/filters.css"),
    include_str!("../assets/charts.css"),
    include_str!("../assets/pages.css"),
    include_str!("../assets/run.css"),
    include_str!("../assets/timeline.css"),
    include_str!("../assets/narrow.css")
);
pub(crate) const ICON: &str = include_str!("../assets/icon.svg");
const THEME_SCRIPT: &str = include_str!("../assets/theme.js");
const MAIN_SCRIPT: &str = include_str!("../assets/main.js");

const ASSETS: [Asset; 19] = [
    Asset::new(Kind::Stylesheet, "style.css", STYLE),
    Asset::new(Kind::Icon, "icon.svg", ICON),
    Asset::new(Kind::ClassicScript, "theme.js", THEME_SCRIPT),
    Asset::new(Kind::EntryModule, "main.js", MAIN_SCRIPT),
    Asset::module("dom.js", include_str!("../assets/dom.js")),
    Asset::module("forms.js", include_str!("../assets/forms.js")),
    Asset::module("keys.js", include_str!("../assets/keys.js")),
    Asset::module("live.js", include_str!("../assets/live.js")),
    Asset::module("selection.js", include_str!("../assets/selection.js")),
    Asset::module("api.js", include_str!("../assets/api.js")),
    Asset::module("drafts.js", include_str!("../assets/drafts.js")),
    Asset::module("importing.js", include_str!("../assets/importing.js")),
    Asset::module("rerun.js", include_str!("../assets/rerun.js")),
    Asset::module("waiting.js", include_str!("../assets/waiting.js")),
    Asset::module("tree.js", include_str!("../assets/tree.js")),
    Asset::module("panes.js", include_str!("../assets/panes.js")),
    Asset::module("pickers.js", include_str!("../assets/pickers.js")),
    Asset::module("timeline.js", include_str!("../assets/timeline.js")),
    Asset::module("tips.js", include_str!("../assets/tips.js")),
];

/// The tags with which a page's head loads every asset.
pub(crate) static HEAD_TAGS: LazyLock<String> =
    LazyLock::new(|| ASSETS.map(Asset::head_tag).concat());

/// The content security policy of a page that carries its style inside it and runs no script.
pub(crate) static INLINE_POLICY: LazyLock<String> = LazyLock::new(|| {
    format!(
        "default-src 'none'; style-src 'sha256-{}'; img-src data:; form-action 'self'; \
         base-uri 'none'",
        digest(STYLE)
    )
});

pub(crate) fn routes() -> Router {
    let mut router = Router::new();
    for asset in ASSETS {
        let etag = format!("\"{}\"", digest(asset.content));
        let handler = async move |request: HeaderMap| asset.response(&etag, &request);
        router = router.route(&asset.path(), get(handler));
    }
    router
}

#[derive(Clone, Copy)]
struct Asset {
    kind: Kind,
    name: &'static str,
    content: &'static str,
}

#[derive(Clone, Copy)]
enum Kind {
    Stylesheet,
    Icon,
    /// Runs before the body is parsed.
    ClassicScript,
    /// Blocks rendering, since a click or a key press before it has run would be lost.
    EntryModule,
    /// Preloaded, so that rendering does not wait for one import after another.
    ImportedModule,
}

impl Asset {
    const fn new(kind: Kind, name: &'static str, content: &'static str) -> Self {
        Self {
            kind,
            name,
            content,
        }
    }

    const fn module(name: &'static str, content: &'static str) -> Self {
        Self::new(Kind::ImportedModule, name, content)
    }

    fn path(self) -> String {
        format!("/assets/{}", self.name)
    }

    fn media_type(self) -> &'static str {
        match self.kind {
            Kind::Stylesheet => "text/css; charset=utf-8",
            Kind::Icon => "image/svg+xml",
            Kind::ClassicScript | Kind::EntryModule | Kind::ImportedModule => {
                "text/javascript; charset=utf-8"
            }
        }
    }

    fn head_tag(self) -> String {
        let path = self.path();
        match self.kind {
            Kind::Stylesheet => format!(r#"<link rel="stylesheet" href="{path}">"#),
            Kind::Icon => format!(r#"<link rel="icon" href="{path}">"#),
            Kind::ClassicScript => format!(r#"<script src="{path}"></script>"#),
            Kind::EntryModule => {
                format!(r#"<script type="module" blocking="render" src="{path}"></script>"#)
            }
            Kind::ImportedModule => format!(r#"<link rel="modulepreload" href="{path}">"#),
        }
    }

    fn response(self, etag: &str, request: &HeaderMap) -> Response {
        let headers = [
            (header::CONTENT_TYPE, self.media_type()),
            (header::CACHE_CONTROL, "no-cache"),
            (header::ETAG, etag),
        ];
        let cached_etag = request.get(header::IF_NONE_MATCH);
        if cached_etag.is_some_and(|cached_etag| cached_etag == etag) {
            return (StatusCode::NOT_MODIFIED, headers).into_response();
        }
        (headers, self.content).into_response()
    }
}

fn digest(content: &str) -> String {
    base64::engine::general_purpose::STANDARD.encode(Sha256::digest(content))
}
