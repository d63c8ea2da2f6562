//! A tool: what the model is told of it, and the code that carries it out.

use std::sync::Arc;
use std::time::Duration;

use backtrail_domain::Json;

use crate::action::Action;
use crate::definition::{Effect, ToolDefinition};

pub(crate) const DEFAULT_TOOL_TIMEOUT: Duration = Duration::from_secs(60);

/// Something that the model may call.
#[derive(Clone)]
pub struct Tool {
    pub(crate) definition: ToolDefinition,
    /// As its author and the hooks know it. The model may have to be given another.
    pub(crate) own_name: String,
    pub(crate) action: Arc<dyn Action>,
    pub(crate) lookup: Option<Arc<dyn Action>>,
    pub(crate) timeout: Duration,
}

impl Tool {
    /// An `unsafe` tool, whose arguments must fit the JSON Schema `parameters`.
    pub fn new(
        name: &str,
        description: &str,
        parameters: Json,
        action: impl Action + 'static,
    ) -> Self {
        let definition = ToolDefinition {
            name: name.to_owned(),
            description: description.to_owned(),
            parameters,
            ..ToolDefinition::default()
        };
        Self {
            definition,
            own_name: name.to_owned(),
            action: Arc::new(action),
            lookup: None,
            timeout: DEFAULT_TOOL_TIMEOUT,
        }
    }

    /// Declares what the tool changes, and so whether it may run twice.
    pub fn effect(mut self, effect: Effect) -> Self {
        self.definition.effect = effect;
        self
    }

    /// Sets whether a person must approve each call.
    pub fn approval(mut self, needed: bool) -> Self {
        self.definition.approval = needed;
        self
    }

    /// Sets the action that finds out whether a call in doubt took effect.
    ///
    /// It answers `{"happened": true, "result": …}` or `{"happened": false}`.
    pub fn lookup(mut self, lookup: impl Action + 'static) -> Self {
        self.lookup = Some(Arc::new(lookup));
        self
    }

    /// Sets the time allowed for each attempt.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    pub(crate) fn name(&self) -> &str {
        &self.definition.name
    }
}
