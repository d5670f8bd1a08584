"""Compare a picture with what its program knows. A tensor is recognised by its value alone."""

import re
import warnings
from collections import defaultdict

import numpy as np

import minigrad as mg
from minigrad.engine import reachable
from tests.draw.reading import number_in
from tests.unroll.truth import grad_of

DIGITS = str.maketrans("₀₁₂₃₄₅₆₇₈₉₋", "0123456789-")
LABEL = re.compile(r"([^\s,₀-₉₋]+)(₋?[₀-₉]+)")


def labels_in(box):
    """Such as ("h", 3) for h₃."""
    found = [match for line in box.lines for match in LABEL.findall(line.text)]
    return [(name, int(digits.translate(DIGITS))) for name, digits in found]


def is_same(array, true):
    """It may be transposed. Only the batch's first sequence is compared: the others may be padding, or left out."""
    if not 0 < array.size <= true.size:
        return False
    first = np.ravel(true[0] if true.ndim else true)
    return bool((np.abs(array.reshape(-1, 1) - first).min(0) < 1e-10).all())


def is_shown_as(shown, grad):
    """A picture shows three digits, or two with an exponent."""
    true = np.linalg.norm(grad) if np.size(grad) > 1 else np.asarray(grad).item()
    return abs(shown - true) <= (0.006 if abs(true) >= 1e-3 else 0.05) * abs(true) + 1e-12


def said(box):
    return f"the {box.role} {[line.text for line in box.lines]} in column {box.column}"


class Comparison:
    """Each method that starts with `false_` or `missing_` yields sentences about the picture."""

    def __init__(self, drawing, truth, names):
        """`names` holds, for each of the truth's names, those that the picture may use."""
        self.truth, self.names = truth, names
        self.diagram = drawing._picture.layout.diagram
        self.analysis = drawing._picture.analysis
        self.boxes = self.diagram.boxes
        self.arriving = defaultdict(list)
        for wire in self.diagram.wires:
            self.arriving[wire.target].append(wire)
        self.shown = {span.start for span, is_shown in self.diagram.spans if is_shown}
        self.is_unfolded = len(self.shown) == len(self.diagram.spans)
        self.box_of = self._boxes_of_facts()

    def value(self, node, column):
        array = self.analysis.flow.timeline.values[node]
        return np.asarray(self.analysis.columns.piece(array, node, column))

    def span_of(self, column):
        return next((span for span, _ in self.diagram.spans if column in span), range(0))

    def _boxes_of_facts(self):
        """An input's value may occur twice, as a token does, so it is looked for only in its own column."""
        held = {}
        for box in self.boxes:
            columns = self.span_of(box.column) if box.role == "fold" else [box.column]
            held[box] = [self.value(node, column) for node in box.nodes if node.shape is not None for column in columns]
        box_of = {}
        for fact in self.truth.facts:
            if fact.kind == "input":
                boxes = [box for box in self.boxes if box.role == "input" and box.column == fact.column]
            else:
                boxes = [box for box in self.boxes if box.role != "state" and (box.step or fact.kind == "result")]
            boxes = [box for box in boxes if any(is_same(value, fact.value) for value in held[box])]
            if boxes:
                box_of[fact] = min(boxes, key=lambda box: (box.column != fact.column, box.role == "loss"))
        return box_of

    def facts_in(self, box, kind):
        return [fact for fact, other in self.box_of.items() if other is box and fact.kind == kind]

    def called(self, name, facts):
        return [fact for fact in facts if name in self.names[fact.name]]

    def cells(self):
        return [box for box in self.boxes if box.step and box.role != "fold"]

    # Columns

    def false_columns(self):
        for fact, box in self.box_of.items():
            if box.column is not None and fact.column not in self.span_of(box.column):
                yield f"{fact} belongs in column {fact.column}, and is in {said(box)}"

    def false_headings(self):
        times = {fact.column: fact.t + 1 for fact in self.truth.facts}
        for span, lines in self.diagram.headings.items():
            text = next(line.text for line in lines if line.text.startswith("t = "))
            first, last = times.get(span[0]), times.get(span[-1])
            if text != (f"t = {first}" if len(span) == 1 else f"t = {first} … {last}"):
                yield f"the columns {span} have the heading {text!r}"
            if lines[0].text.startswith("word") and lines[0].text != f"word {span.start}":
                yield f"the columns {span} have the label {lines[0].text!r}"

    def false_directions(self):
        for box in self.cells():
            for fact in self.facts_in(box, "state"):
                if (box.direction < 0) != fact.run.reverse or (box.role == "reverse") != fact.run.reverse:
                    yield f"{said(box)} runs the wrong way"
                title = self.diagram.row_labels[box.series][0].text
                if ("←" in title) != fact.run.reverse:
                    yield f"{said(box)} is in the row {title!r}"

    def false_folds(self):
        for box in self.boxes:
            if box.role == "fold" and box.step and box.caption != f"× {len(self.span_of(box.column))}":
                yield f"{said(box)} stands for the columns {self.span_of(box.column)}"

    # Labels

    def false_cell_labels(self):
        for box in self.cells():
            facts = self.facts_in(box, "state")
            for name, number in labels_in(box):
                if not any(fact.t + 1 == number for fact in self.called(name, facts)):
                    yield f"{said(box)} holds {[str(fact) for fact in facts]}"
            for line in box.lines:
                if line.is_gradient:
                    name = line.text.split()[0].removeprefix("∇") or labels_in(box)[0][0]
                    if not any(is_shown_as(number_in(line.text), fact.grad) for fact in self.called(name, facts)):
                        yield f"{said(box)} has the gradients {[np.linalg.norm(fact.grad) for fact in facts]}"

    def is_initial(self, name, number):
        facts = self.called(name, self.truth.of_kind("state"))
        return any(self.earlier(fact) is None and fact.run.before(fact.t) + 1 == number for fact in facts)

    def false_input_labels(self):
        for box in self.boxes:
            for name, number in labels_in(box) if box.role == "input" else ():
                if box.column is None and self.is_initial(name, number):
                    continue
                is_input = bool(self.facts_in(box, "input"))
                if name.rstrip("′") not in self.names["x" if is_input else "other"]:
                    yield f"{said(box)} is {'the' if is_input else 'not the'} step's input"
            if box.role == "input" and box.column is None and box.lines and box.lines[0].text == "x":
                yield f"{said(box)} is in no step"

    def starts(self):
        """The wires from an initial state, which may be computed, as by a layer between an encoder and a decoder."""
        return [wire for wire in self.diagram.wires if wire.state and not wire.source.step and wire.target.step]

    def boxes_of_steps(self):
        initial = {wire.source for wire in self.starts()}
        return [box for box in self.boxes if box not in initial and box.column is not None]

    def false_subscripts(self):
        times = {fact.column: fact.t + 1 for fact in self.truth.facts}
        for box in self.boxes_of_steps():
            for _, number in labels_in(box):
                if box.role != "state" and number != times.get(box.column):
                    yield f"{said(box)} is at t = {times.get(box.column)}"

    def false_subscripts_in_open_cells(self):
        for cell in self.cells():
            for box in cell.inside.boxes if cell.inside else ():
                facts = self.facts_in(cell, "state")
                if any(number != fact.t + 1 for _, number in labels_in(box) for fact in facts):
                    yield f"{said(box)} is in {said(cell)}"

    def false_result_labels(self):
        """Outside the cells, a state's name is on no other tensor, and y is on the program's y."""
        states = {name for fact in self.truth.of_kind("state") for name in self.names[fact.name]}
        has_outputs = any(fact.name == "y" for fact in self.truth.facts)
        for box in self.boxes_of_steps():
            for name, _ in labels_in(box) if box.role in ("layer", "output") else ():
                values = [self.value(node, box.column) for node in box.nodes]
                facts = [fact for fact in self.truth.facts if fact.column == box.column]
                is_right = any(is_same(value, fact.value) for fact in self.called(name, facts) for value in values)
                if not is_right and (name in states & {"h", "c", "n", "g"} or (name == "y" and has_outputs)):
                    yield f"{said(box)} is not {name}"

    def false_initial_states(self):
        for wire in self.starts():
            if wire.target in self.cells():
                readers = [other.target for other in self.starts() if other.source is wire.source]
                facts = self.called(wire.state, [fact for cell in readers for fact in self.states_of_step(cell)])
                numbers = {number for name, number in labels_in(wire.source) if name == wire.state}
                if not numbers <= {fact.run.before(fact.t) + 1 for fact in facts}:
                    yield f"{said(wire.source)} starts {said(wire.target)}"

    def false_repeats(self):
        """No label is on two tensors of one row, or on two inputs of one column."""
        seen = {}
        for box in self.boxes:
            readers = [wire.target for wire in self.diagram.wires if wire.source is box and wire.state]
            if box.role == "state" and readers and readers[0].step:
                where = readers[0].step.row
            else:
                where = box.step.row if box.step else box.column
            for label in labels_in(box):
                if (label, where) in seen:
                    yield f"{label} is on both {said(seen[label, where])} and {said(box)}"
                seen[label, where] = box

    def missing_boxes(self):
        for fact in self.truth.of_kind("input", "state"):
            if fact.column in self.shown or fact.column not in self.span_of(fact.column):
                box = self.box_of.get(fact)
                is_fed_back = fact.kind == "input" and (fact.t - 1, fact.t) in self.truth.feedback
                if box is None and fact.grad.any() and not is_fed_back:
                    yield f"{fact} has no box"
                elif box and fact.kind == "state" and not any(self.called(name, [fact]) for name, _ in labels_in(box)):
                    yield f"{said(box)} does not name {fact}"
        for fact in self.truth.of_kind("result"):
            if fact.name == "term" and fact.column in self.shown and fact not in self.box_of and fact.reads:
                yield f"{fact} has no box"

    # Wires

    def states_of_step(self, cell):
        """Also those that the loss does not need, and that are therefore not in the graph."""
        steps = {(fact.run, fact.t) for fact in self.facts_in(cell, "state")}
        return [fact for fact in self.truth.of_kind("state") if (fact.run, fact.t) in steps]

    def state_wires(self, fact):
        return [wire for wire in self.arriving[self.box_of[fact]] if wire.state in self.names[fact.name]]

    def shown_states(self):
        return [fact for fact in self.truth.of_kind("state") if self.box_of.get(fact) in self.cells()]

    def earlier(self, fact):
        """The state that this one's step received, or None for an initial one."""
        before = self.truth.state_at(fact.run, fact.run.before(fact.t), fact.name)
        received = self.truth.received[fact.run, fact.t, fact.name]
        return before if before and is_same(received.detach().numpy(), before.value) else None

    def false_state_wires(self):
        for box in self.cells():
            for wire in self.arriving[box]:
                facts = self.called(wire.state, self.states_of_step(box))
                if wire.state and not any(self.is_true_of(wire, fact) for fact in facts):
                    grads = [np.linalg.norm(grad_of(self.truth.received[x.run, x.t, x.name])) for x in facts]
                    yield f"{wire.state} goes from {said(wire.source)} to {said(box)} with {wire.gradient}, for {grads}"

    def is_true_of(self, wire, fact):
        before = self.earlier(fact)
        if before in self.box_of and wire.source is not self.box_of[before]:
            return False
        if before is None and any(other.run == fact.run for other in self.facts_in(wire.source, "state")):
            return False
        received = self.truth.received[fact.run, fact.t, fact.name]
        grad = grad_of(received)
        if before and fact.run.reverse:
            grad = grad * before.is_running  # a reverse row has not started yet where its sequence is padding
        if before and fact.grad.any() and wire.is_cut != (received.grad is None):
            return False
        if wire.gradient is None:
            return before is None or not grad.any()
        slack = sum(other.gradient or 0 for other in self.detours(wire))
        return abs(wire.gradient - np.linalg.norm(grad)) <= slack + 1e-7 * np.linalg.norm(grad) + 1e-12

    def detours(self, wire):
        """A helper that has a box of its own may take part of a state's gradient on another way to the cell."""
        ways = reachable([wire.target], lambda box: [one.source for one in self.arriving[box] if not one.source.step])
        if not any(box.caption in self.names["helpers"] for box in ways):
            return []
        return [other for box in ways - {wire.target} for other in self.arriving[box] if other.source is wire.source]

    def missing_state_wires(self):
        for fact in self.shown_states():
            is_behind_a_cut = self.earlier(fact) and self.earlier(fact) not in self.box_of
            if not self.state_wires(fact) and fact.grad.any() and not is_behind_a_cut:
                yield f"no wire brings {fact.name} to {said(self.box_of[fact])}"

    def feedback(self):
        """The columns that each dashed arrow joins. Inside `mg.step`, an argmax is recorded and has a box."""
        wires = [wire for wire in self.diagram.wires if wire.is_feedback or wire.target.caption.startswith("argmax")]
        return {(wire.source.column, wire.target.column) for wire in wires if wire.source.column != wire.target.column}

    def false_feedback(self):
        for columns in self.feedback() - self.truth.feedback if self.is_unfolded else ():
            yield f"no output is fed back between the columns {columns}"

    def missing_feedback(self):
        for columns in self.truth.feedback - self.feedback() if self.is_unfolded else ():
            yield f"an output is fed back between the columns {columns}"

    def feeding(self, box):
        """The cells and the true inputs from which wires lead to the box, through any other boxes."""
        found, seen, waiting = set(), set(), [box]
        while waiting:
            for wire in self.arriving[waiting.pop()]:
                if wire.is_feedback:
                    continue
                if wire.source.step or self.facts_in(wire.source, "input"):
                    found.add(wire.source)
                elif wire.source not in seen:
                    seen.add(wire.source)
                    waiting.append(wire.source)
        return found

    def readers(self):
        """Each box whose sources are known, with the facts that it must have wires from, and those that it may."""
        for box in self.boxes if self.is_unfolded else ():
            facts = self.facts_in(box, "state")
            if not box.step:
                last = self.value(box.nodes[-1], box.column)
                facts = [fact for fact in self.facts_in(box, "result") if is_same(last, fact.value)]
            reads = [source for fact in facts for source in fact.reads]
            if box.role == "loss":
                yield box, self.truth.loss_reads, self.truth.loss_reads
            elif facts:
                yield box, reads, reads + [self.earlier(fact) for fact in facts if box.step]

    def false_paths(self):
        for box, _, allowed in self.readers():
            for source in self.feeding(box) - {self.box_of.get(fact) for fact in allowed}:
                yield f"{said(box)} does not read {said(source)}"

    def missing_paths(self):
        for box, needed, _ in self.readers():
            for source in {self.box_of.get(fact) for fact in needed} - self.feeding(box) - {box, None}:
                yield f"no wire leads from {said(source)} to {said(box)}"

    # Numbers

    def false_input_gradients(self):
        for fact in self.truth.of_kind("input"):
            wires = [wire for wire in self.diagram.wires if wire.source is self.box_of.get(fact)]
            if len(wires) == 1 and wires[0].gradient is not None and not is_shown_as(wires[0].gradient, fact.grad):
                yield f"{fact} gets a gradient of {np.linalg.norm(fact.grad)}, not {wires[0].gradient}"

    def false_strips(self):
        for strip in self.diagram.strips:
            for column, share in strip.shares.items():
                use = self.truth.uses.get((strip.name, column))
                if use is not None and not np.isclose(share, np.linalg.norm(grad_of(use)), 1e-7, 1e-12):
                    yield f"the share of {strip.name} in column {column} is {np.linalg.norm(grad_of(use))}, not {share}"

    def false_losses(self):
        for box in self.boxes:
            if box.role == "loss" and not is_shown_as(number_in(box.lines[0].text), self.truth.loss.item()):
                yield f"{said(box)} is {self.truth.loss.item()}"

    def found(self, prefix):
        checks = [name for name in dir(self) if name.startswith(prefix)]
        return [f"{name}: {sentence}" for name in checks for sentence in getattr(self, name)()]


def judged(loss, truth, names, **options):
    """What is wrong with the picture, and why it fell back, if it did. A fallback may say less, but nothing false."""
    assert np.isclose(loss.item(), truth.loss.item(), 1e-10), "the program and its truth differ"
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            drawing = mg.draw(loss, **options)
        except ValueError as error:
            if "no time steps" not in str(error):
                raise
            return [], "it has no time steps"
    fallback = getattr(drawing._picture, "fallback", "") or " ".join(str(warning.message) for warning in caught)
    if not drawing._picture.layout.diagram.spans:
        return [], fallback or "it has no time steps"
    comparison = Comparison(drawing, truth, names)
    return comparison.found("false_") + ([] if fallback else comparison.found("missing_")), fallback
