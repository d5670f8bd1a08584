"""`u.equations()`: each row's equations with t and t − 1, or one step's with its numbers."""

import operator
from collections.abc import Sequence

import numpy as np

from minigrad.support.grouping import gathered
from minigrad.support.words import in_language
from minigrad.timeline.masks import running_rows
from minigrad.timeline.model import Timeline, norm
from minigrad.timeline.steps import Row, Step
from minigrad.unroll.maths.document import Block, Document, Heading, Line, Sentence
from minigrad.unroll.maths.givens import Batch
from minigrad.unroll.maths.naming import Vocabulary, updated_inputs
from minigrad.unroll.maths.notation import Equal, Expression, Norm, Number, Symbol, is_small, number
from minigrad.unroll.maths.terms import Writer, has_row_vectors
from minigrad.unroll.maths.translation import Equation, Translation

_MOST_VARIANTS = 3  # of steps whose equations differ from the usual ones
_MOST_RUNS = 6  # in a list of steps


def equations(timeline: Timeline, step: int | None, *, digits: int, batch: int, language: str) -> Document:
    rows = _rows_of(timeline, batch)
    vocabulary = Vocabulary(timeline, rows)
    longest = max(len(row.steps) for row in rows)
    if step is not None and not -longest <= operator.index(step) < longest:
        raise IndexError(f"there is no step {step}: there are {longest}, and indices count from 0")

    blocks: list[Block] = []
    for row in rows:
        if step is not None and not -len(row.steps) <= step < len(row.steps):
            continue
        if len(rows) > 1:
            blocks.append(Heading("({number}) {name}", {"number": vocabulary.numbers[row], "name": row.name}))
        if step is None:
            blocks += _for_any_step(vocabulary, row, language)
        else:
            blocks += _with_numbers(Translation(vocabulary, row.as_listed()[step], batch, True), digits, language)
    return Document(blocks)


def with_a_lone_step(timeline: Timeline) -> Timeline:
    """A graph with no steps counts as one step if it updates a state, as a worked example on paper does."""
    if timeline.rows or not updated_inputs(timeline, timeline.ops):
        return timeline
    row = Row()
    row.add_step(0, timeline.ops)
    return timeline.of_rows([row])


def _rows_of(timeline: Timeline, batch: int) -> list[Row]:
    """If a loop ran the sequences one at a time, `batch` picks the rows of one."""
    vocabulary = Vocabulary(timeline, [])
    samples = 1 + max(row.sample for row in timeline.rows)
    count = samples if samples > 1 else max(Batch.of(vocabulary, row.steps[-1], 0).count for row in timeline.rows)
    if not -count <= operator.index(batch) < count:
        raise IndexError(f"there is no sequence {batch}: the batch has {count}, and indices count from 0")
    return [row for row in timeline.rows if not row.is_sample or row.sample == batch % samples]


def _for_any_step(vocabulary: Vocabulary, row: Row, language: str) -> list[Block]:
    """The lines of most steps come first. Then come the lines that only some steps have."""
    forms: dict[Step, tuple[str, ...]] = {}
    examples: dict[tuple[str, ...], Translation] = {}
    for step in reversed(row.as_run()):
        translation = Translation(vocabulary, step, 0, False)
        forms[step] = tuple(_as_text(line) for line in translation.equations if not _lacks_a_zero(line, translation))
        examples.setdefault(forms[step], translation)
    steps_with = gathered((forms[step], step) for step in row.steps)
    usual = max(examples, key=lambda form: len(steps_with[form]))
    writer = _writer(examples[usual])
    blocks: list[Block] = [_line(equation, writer) for equation in examples[usual].equations]

    unusual = gathered((tuple(line for line in forms[step] if line not in usual), step) for step in row.steps)
    variants = [steps for lines, steps in unusual.items() if lines]
    shown = [examples[usual]]
    for steps in variants[:_MOST_VARIANTS]:
        shown.append(examples[forms[steps[0]]])
        blocks.append(Sentence(in_language("For {t} = {steps}:", language), {"t": Symbol("t"), "steps": _runs(steps)}))
        differing = set(forms[steps[0]]) - set(usual)
        blocks += [_line(equation, writer) for equation in shown[-1].equations if _as_text(equation) in differing]
    if variants[_MOST_VARIANTS:]:
        steps = [step for steps in variants[_MOST_VARIANTS:] for step in steps]
        template = in_language("The equations also differ for {t} = {steps}. Pass step= to see one step.", language)
        blocks.append(Sentence(template, {"t": Symbol("t"), "steps": _runs(steps)}))
    if any(running_rows(vocabulary.timeline, step).shape for step in row.steps):
        blocks.append(Sentence(in_language("In the padding after its end, a sequence keeps its state.", language)))
    return blocks + _notes(shown, language)


def _with_numbers(translation: Translation, digits: int, language: str) -> list[Block]:
    step, batch = translation.step, translation.batch
    blocks: list[Block] = []
    if batch.count > 1:
        template = in_language("Step {step}, for sequence {sequence} of {count}:", language)
        blocks.append(Sentence(template, {"step": step.t + 1, "sequence": batch.index + 1, "count": batch.count}))
    else:
        blocks.append(Sentence(in_language("Step {step}:", language), {"step": step.t + 1}))
    writer = _writer(translation)

    if not np.all(batch.picked(running_rows(translation.timeline, step))):
        for key, state in step.states.items():
            earlier = translation.earlier_state(key)
            now = Symbol(earlier.name, step.t + 1, earlier.layer)
            value = batch.picked(translation.timeline.values[state])
            numbers = (number(value, digits),) if is_small(value) else ()
            blocks.append(Line((now, earlier, *numbers)))
        return [*blocks, Sentence(in_language("In the padding after its end, a sequence keeps its state.", language))]

    blocks += [_line(equation, writer) for equation in translation.equations]
    blocks.append(Sentence(in_language("With the numbers:", language)))
    for symbol, term, is_whole in translation.equations:
        if not is_small(term.value):
            blocks.append(Line((Norm(symbol), Number(norm(term.value), digits))))
        elif is_whole:
            blocks.append(Line((symbol, number(term.value, digits))))
        else:
            blocks.append(Line((symbol, *Writer(writer.rows, digits).stages(term))))
    return blocks + _notes([translation], language)


def _lacks_a_zero(equation: Equation, translation: Translation) -> bool:
    """0.8 * h₀ is not recorded if h₀ is a constant. For zeros, the usual line holds all the same."""
    remnants = [term for term in equation.term.walk() if term.shown in translation.remnants]
    return bool(remnants) and not any(np.any(term.value) for term in remnants)


def _writer(translation: Translation) -> Writer:
    return Writer(rows=any(has_row_vectors(equation.term) for equation in translation.equations))


def _line(equation: Equation, writer: Writer) -> Line:
    return Line((equation.symbol, writer.written(equation.term)))


def _as_text(equation: Equation) -> str:
    return Equal(equation.symbol, Writer(rows=True).written(equation.term)).text


def _notes(translations: list[Translation], language: str) -> list[Block]:
    """What the symbols mean, where that is not plain from the author's code."""
    definitions = {symbol: meaning for one in translations for symbol, meaning in one.definitions.items()}
    whole = [equation.symbol for one in translations for equation in one.equations if equation.is_whole]
    outside = [symbol for one in translations for symbol in one.from_outside]
    remnants = [symbol for one in translations for symbol in one.remnants]
    notes: dict[str, Sequence[Expression]] = {
        in_language("The weights: {list}.", language): [Equal(*pair) for pair in definitions.items()],
        in_language("Computed outside this step: {list}.", language): outside,
        in_language("Computed from an initial or detached state: {list}.", language): remnants,
        in_language("Written for whole tensors, with their axes as in the code: {list}.", language): whole,
    }
    return [_listing(template, items) for template, items in notes.items() if items]


def _listing(template: str, items: Sequence[Expression]) -> Sentence:
    fields = {f"item{place}": item for place, item in enumerate(dict.fromkeys(items))}
    return Sentence(template.replace("{list}", ", ".join(f"{{{name}}}" for name in fields)), fields)


def _runs(steps: list[Step]) -> str:
    """Such as "1, 4–7"."""
    numbers = sorted(step.t + 1 for step in steps)
    runs = gathered((number - place, number) for place, number in enumerate(numbers)).values()
    texts = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
    return ", ".join(texts if len(texts) <= _MOST_RUNS else [*texts[: _MOST_RUNS - 1], "...", texts[-1]])
