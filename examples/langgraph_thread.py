"""A LangGraph chat whose later turns can be replayed.

    python langgraph_thread.py "Hello" "Are you open?" "And on Sunday?"
    backtrail replay last -- python langgraph_thread.py

Each turn is a run. Its thread's state is not in a new process, so a replay puts it back from
BACKTRAIL_REPLAY_INPUT.
"""

import json
import os
import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
LangChainInstrumentor().instrument(tracer_provider=provider)
agent = create_agent(ChatOpenAI(model="gpt-4o-mini"), [], system_prompt="Be brief.", checkpointer=InMemorySaver())


def turn(thread: str, text: str, earlier: list[dict[str, object]]) -> None:
    state = agent.invoke(
        {"messages": [*earlier, {"role": "user", "content": text}]}, {"configurable": {"thread_id": thread}}
    )
    print(state["messages"][-1].text)


if path := os.environ.get("BACKTRAIL_REPLAY_INPUT"):
    recorded = json.loads(Path(path).read_text(encoding="utf-8"))
    turn(recorded["conversation_id"], recorded["task"], recorded["messages"])
else:
    for message in sys.argv[1:]:
        turn("thread-1", message, [])
provider.shutdown()
