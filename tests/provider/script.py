"""What a test tells the provider to say, in no API's shape."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from provider.request import Request
from provider.values import Json


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Json


@dataclass(frozen=True)
class Source:
    """A page that an answer cites."""

    title: str
    url: str


class Ending(Enum):
    FINISHED = auto()
    #: The output cap was reached.
    CUT = auto()
    REFUSED = auto()
    #: Anthropic's `pause_turn`.
    PAUSED = auto()


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: Sequence[Call] = ()
    thinking: str = ""
    ending: Ending = Ending.FINISHED
    #: Blocks or items in the API's own shape. They come before the text.
    native: Sequence[Json] = ()
    #: The texts of further choices. Only Chat Completions has them.
    alternatives: Sequence[str] = ()
    #: A status in place of the one that `ending` gives. Only Responses has it.
    status: str | None = None
    #: What a web search found. Only Responses has them.
    sources: Sequence[Source] = ()
    input_tokens: int = 100
    output_tokens: int = 20
    #: Holds a stream up after its first piece of text.
    midway: Callable[[], object] = lambda: None

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass
class Failure(Exception):
    """An error in place of an answer. A script returns one, and a broken rule raises one."""

    status: int
    kind: str
    message: str
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


Script = Callable[[Request], Answer | Failure]


def calling(name: str, /, **arguments: Json) -> Answer:
    """An answer that is one tool call."""
    return Answer(calls=[Call(name, arguments)])


def in_order(*answers: Answer | Failure) -> Script:
    """Gives each answer once, and the last one from then on."""
    waiting = list(answers)

    def script(_: Request) -> Answer | Failure:
        if len(waiting) > 1:
            return waiting.pop(0)
        return waiting[0]

    return script


def in_turn(*answers: Answer) -> Script:
    """Gives the first answer whose tool calls have no results yet.

    It keeps no state, so it serves a program that starts again, or a fork from any step.
    """

    def script(request: Request) -> Answer:
        results_left = len(request.results)
        for answer in answers:
            if results_left <= 0:
                return answer
            results_left -= len(answer.calls)
        return answers[-1]

    return script
