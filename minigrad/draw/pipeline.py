"""The picture of a timeline: as it was asked for if that passes the checks, and otherwise a plainer one."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

from minigrad.draw.checks import FalsePicture
from minigrad.draw.fitting import fitted_picture
from minigrad.draw.options import Options, Refusal
from minigrad.draw.picture import Picture
from minigrad.draw.render import GraphvizError
from minigrad.draw.sample import Sample, all_samples, chosen_sample
from minigrad.draw.wording import NOTES, translated
from minigrad.timeline.model import Timeline
from minigrad.unroll.hooks import hook_note

_MOST_NODES_WITHOUT_TIME = 400  # beyond this, nobody can read the picture, and Graphviz may take minutes


def picture_of(timeline: Timeline, options: Options, sample: Sample | None = None) -> Picture:
    """Pictures that are given the same `sample` share its analysis."""
    if options.grads or options.blanks_grads:
        timeline.require_loss("draw")
    if options.blanks_grads and hook_note(timeline):
        raise ValueError('the note on hooks may tell a gradient: remove the hooks, or use blank="values"')
    if (options.rolled or options.jacobians or options.names_steps) and not timeline.rows:
        problem = "this graph has no time steps for steps=, labels=, outputs=, jacobians= or rolled="
        raise ValueError(f"{problem}: mark them with `mg.step`")
    sample = sample or chosen_sample(timeline, options.sample)
    try:
        return fitted_picture(sample, options, _note(sample, options))
    except (Refusal, GraphvizError):
        raise
    except Exception as fault:
        return _plainer_picture(timeline, sample, options, fault)


def _plainer_picture(timeline: Timeline, sample: Sample, options: Options, fault: Exception) -> Picture:
    """A check failed, or a stage has a bug. The picture's note says so."""
    failed_a_check = isinstance(fault, FalsePicture)
    why = str(fault) if failed_a_check else "minigrad failed at it"
    for how, plain_sample, plain_options in _plainer_ways(timeline, sample, options):
        fallback = f"This picture is drawn {how}, because {why}."
        try:
            picture = fitted_picture(plain_sample, plain_options, _note(plain_sample, options, fallback))
        except GraphvizError:
            raise
        except Exception:
            continue
        warnings.warn(fallback if failed_a_check else f"{fallback} ({fault!r})", stacklevel=5)
        return picture._replace(fallback=fallback)
    raise fault


def _plainer_ways(timeline: Timeline, sample: Sample, options: Options) -> Iterator[tuple[str, Sample, Options]]:
    """From the one that loses least to the one that loses most."""
    yield "without the names of its inputs and outputs", sample, replace(options, has_names=False)
    closed = replace(options, detail="cell", rolled=False)
    yield "with closed cells", sample, closed
    if sample.hidden:
        yield "with all its samples", all_samples(timeline), closed
    is_large = len(timeline.nodes) > _MOST_NODES_WITHOUT_TIME
    yield "without time steps", all_samples(timeline.of_rows([])), replace(closed, is_outline=is_large)


def _note(sample: Sample, options: Options, fallback: str = "") -> str:
    timeline = sample.timeline
    notes = [fallback, timeline.doubt]
    if timeline.has_grads and options.grads is not False:
        notes.append(hook_note(timeline))
    if sample.total > 1:
        notes.append(f"One of {sample.total} samples is shown (sample={options.sample}).")
    return translated(" ".join(filter(None, notes)), options.language, NOTES)
