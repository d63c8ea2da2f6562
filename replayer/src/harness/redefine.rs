//! Changes a recorded agent's definition: by a fork's edits, or to that of an agent file.

use backtrail_harness_lite::Definition;

use crate::edits::Edits;

pub(super) fn apply_edits(definition: &mut Definition, edits: &Edits) {
    let fork = &edits.fork;
    if let Some(instructions) = &fork.instructions {
        definition.instructions.clone_from(instructions);
    }
    if let Some(model) = &fork.model {
        definition.model.clone_from(model);
    }
    if let Some(max_turns) = fork.max_turns {
        definition.max_turns = max_turns;
    }
    if let Some(edit) = edits.message.clone() {
        definition.rewrites.push((edit.old_text, edit.new_text));
    }
}

pub(super) fn apply_edits_to_sub_agent(definition: &mut Definition, name: &str, edits: &Edits) {
    if definition.name == name {
        return apply_edits(definition, edits);
    }
    for sub_agent in &mut definition.agents {
        apply_edits_to_sub_agent(sub_agent, name, edits);
    }
}

/// A file's definition, with what only the recording knows: its rules, the tools that MCP servers
/// listed, and caps that were raised when the run was resumed. `first` is what the run began with.
pub(super) fn in_place_of(
    recorded: &Definition,
    from_file: &Definition,
    first: &Definition,
) -> Definition {
    let mut definition = from_file.clone().under(recorded.rules);
    let served_tools = recorded.tools.iter().filter(|tool| tool.server.is_some());
    definition.tools.extend(served_tools.cloned());

    if recorded.max_turns != first.max_turns || recorded.max_tokens != first.max_tokens {
        definition.max_turns = recorded.max_turns;
        definition.max_tokens = recorded.max_tokens;
    }
    for sub_agent in &mut definition.agents {
        let mut recorded_agents = recorded.agents.iter();
        if let Some(recorded) = recorded_agents.find(|agent| agent.name == sub_agent.name) {
            *sub_agent = in_place_of(recorded, sub_agent, recorded);
        }
    }
    definition
}

/// The model's settings in which a file differs from the recording. No recorded request holds them.
pub(super) fn changed_settings(recorded: &Definition, from_file: &Definition) -> Vec<String> {
    let settings = [
        ("provider", recorded.provider != from_file.provider),
        ("api", recorded.api != from_file.api),
        (
            "max_output_tokens",
            recorded.max_output_tokens != from_file.max_output_tokens,
        ),
        (
            "reasoning_effort",
            recorded.reasoning_effort != from_file.reasoning_effort,
        ),
        ("temperature", recorded.temperature != from_file.temperature),
    ];
    let mut changed = Vec::new();
    for (setting, differs) in settings {
        if differs {
            changed.push(format!("`{setting}` of {}", from_file.name));
        }
    }
    for sub_agent in &from_file.agents {
        let mut recorded_agents = recorded.agents.iter();
        if let Some(recorded) = recorded_agents.find(|agent| agent.name == sub_agent.name) {
            changed.extend(changed_settings(recorded, sub_agent));
        }
    }
    changed
}
