"""The page, in a real browser."""

import base64
import gzip
import inspect
import io
import json
import keyword
import re
import shutil

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.draw import page as page_module
from minigrad.engine.graph import backpropagate, chain_rule, history
from tests.draw.graphs import GRAPHS


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("no Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page. Afterwards, it must have logged nothing and asked for nothing."""
    context, noise = browser.new_context(), []

    def visit(drawing, address="", width=1280):
        path = tmp_path / "page.html"
        path.write_text(drawing, "utf-8") if isinstance(drawing, str) else drawing.save(path)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 720})
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(str(error)))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or noise.append(request.url))
        page.goto(path.as_uri() + address)
        if not isinstance(drawing, str):
            page.wait_for_selector("#stage .node")
        return page

    yield visit
    context.close()
    assert noise == []


def course():
    w_xh, w_hh = (mg.tensor(w, dtype=mg.float64, requires_grad=True, name=n) for w, n in [(0.5, "w_xh"), (0.8, "w_hh")])
    h, loss = mg.tensor(0.0, dtype=mg.float64), 0
    for x in mg.tensor([1.0, 0.0, 1.0], dtype=mg.float64):
        h = mg.tanh(w_xh * x + w_hh * h)
        loss = loss + 0.5 * (h - 1) ** 2
    return loss


def lstm(units=4):
    """Three steps, with the loss at the last."""
    return nn.LSTM(3, units)(mg.randn(3, 1, 3))[0][-1].sum()


@pytest.fixture(scope="module")
def long():
    mg.manual_seed(0)
    return nn.GRU(3, 4, num_layers=2, bidirectional=True)(mg.randn(24, 1, 3))[0][-1].sum()


def data_of(drawing):
    return json.loads(gzip.decompress(base64.b64decode(re.search(r'gzip">(.*?)<', drawing.page().html)[1])))


def norm_of(data, tensor):
    return np.frombuffer(base64.b64decode(data["tensors"][tensor][3]), "<f8", count=1)[0]


def first_value(data, node):
    """Of a float32 tensor. It follows the three numbers of the summary."""
    return np.frombuffer(base64.b64decode(data["tensors"][node["value"]][3]), "<f4", offset=24)[0]


def number(text):
    return float(text.replace("−", "-"))


def numbers(page, selector):
    return list(map(number, page.locator(f"{selector} .number").all_inner_texts()))


def cells(page, selector):
    return list(map(number, page.eval_on_selector_all(f"{selector} .row .cell", "all => all.map(e => e.title)")))


def walk(page, look="() => 0"):
    """From the first op to the last: the status, the heading, and what the function `look` finds."""
    return page.evaluate(f"""() => {{
        const press = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", {{ key, bubbles: true }}));
        const text = (selector) => document.querySelector(selector).textContent;
        while (!text("#status").includes("Forward: op 1 of")) press("ArrowLeft");
        const seen = [];
        for (; seen.at(-1)?.[0] !== text("#status"); press("ArrowRight"))
            seen.push([text("#status"), text("#current h2"), ({look})()]);
        return seen;
    }}""")


def smallest_text(page):
    """In pixels on the screen."""
    sizes = "all => all.map(e => e.getAttribute('font-size') * e.getScreenCTM().a)"
    return min(page.eval_on_selector_all("#stage text", sizes))


def is_in_view(page, selector):
    box, stage = page.locator(selector).first.bounding_box(), page.locator("#stage").bounding_box()
    return all(stage[a] <= box[a] + box[b] / 2 <= stage[a] + stage[b] for a, b in [("x", "width"), ("y", "height")])


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


NUMBERS = "[...document.querySelectorAll('{} .number')].map(e => e.textContent)"


def test_ops_come_in_the_engines_order_with_its_gradients(visit):
    loss, reached = course(), []

    def step_back(node, grad):
        reached.append(grad.item())
        return chain_rule(node, grad)

    page, root = visit(mg.draw(loss)), loss._current_node()
    backpropagate([(root, np.ones(()))], step_back)
    seen = walk(page, f"() => [{NUMBERS.format('#current')}, document.querySelectorAll('.node.lit').length]")
    forward = [number(found[-1]) for status, _, (found, _) in seen if "Forward" in status]
    assert len(forward) == sum(node.op is not None for node in history([root]))
    assert forward[:4] + forward[-1:] == pytest.approx([0.5, 0, 0.5, np.tanh(0.5), loss.item()], rel=1e-5)
    assert [number(found[0]) for status, _, (found, _) in seen if "Backward" in status] == pytest.approx(reached, 1e-5)
    assert all(lit for _, _, (_, lit) in seen)


def test_every_line_of_the_chain_rule_can_be_checked_by_hand(visit):
    through_tanh = {}
    for _, heading, found in walk(visit(mg.draw(course())), f"() => {NUMBERS.format('.chain')}"):
        chains = np.reshape(list(map(number, found)), (-1, 3))
        assert chains[:, 0] * chains[:, 1] == pytest.approx(chains[:, 2], rel=2e-5)
        if "= tanh" in heading and len(chains):
            through_tanh[heading[:2]] = chains[0, :2].tolist()
    assert through_tanh == {
        "h₃": pytest.approx([-0.345587, 1 - 0.654413**2], abs=1e-5),
        "h₂": pytest.approx([-0.804346, 1 - 0.353724**2], abs=1e-5),
        "h₁": pytest.approx([-1.100847, 1 - 0.462117**2], abs=1e-5),
    }


def test_whole_chain_rule_is_in_view_in_the_learners_names(visit):
    page = visit(mg.draw(lstm()))
    page.locator("#stage .gate", has_text="f₁").click()  # which must not hide it
    look = """() => {
        const current = document.querySelector("#current");
        const fits = current.scrollHeight <= current.clientHeight && current.getBoundingClientRect().bottom <= 720;
        return [fits, [...current.querySelectorAll("h3")].map((e) => e.textContent)];
    }"""
    seen = walk(page, look)
    assert [heading for _, heading, (fits, _) in seen if not fits] == []
    rules = {heading: rules for _, heading, (_, rules) in seen}
    assert rules["out = f₂ ⊙ c₁"] == ["To f₂: ∂L/∂out ⊙ c₁", "To c₁: ∂L/∂out ⊙ f₂"]
    assert rules["f₂ = 1 / (1 + e^(−arg))"] == ["To arg: ∂L/∂f₂ ⊙ (f₂ · (1 − f₂))"]


def test_shared_weight_adds_up_time_step_by_time_step(visit):
    page, totals = visit(mg.draw(course())), {}
    page.select_option("#stride", "time")
    for _ in range(12):
        page.click("#next")
        if "Backward" in (status := page.inner_text("#status")) and "t =" in status:
            totals[status[-5:]] = numbers(page, ".weight:has-text('w_hh') tfoot")[0]
    assert totals == pytest.approx({"t = 3": -0.069891, "t = 2": -0.395086, "t = 1": -0.395086}, abs=2e-6)
    assert page.locator(".weight", has_text="its .grad").count() == 2


def test_a_matrix_shows_the_sum_of_one_element_with_a_term_for_each_step(visit):
    gru = nn.GRU(3, 4)
    loss = gru(mg.randn(7, 1, 3))[0].sum()
    page, shares = visit(mg.draw(loss)), mg.unroll(loss).contributions(gru.weight_hh_l0)
    page.keyboard.press("End")
    page.click(".weight:has-text('weight_hh') > summary")
    table = ".weight:has-text('weight_hh') .terms"
    i, j = map(int, re.search(r"element \[(\d+), (\d+)\]", page.inner_text(table)).groups())
    loss.backward()
    assert numbers(page, f"{table} tbody") == pytest.approx(shares[::-1, i, j], rel=1e-4, abs=1e-7)
    assert numbers(page, f"{table} tfoot") == pytest.approx([gru.weight_hh_l0.grad[i, j].item()], rel=1e-4)


@pytest.mark.parametrize("name", [name for name in GRAPHS if name not in ("no_loss", "overflow")])
def test_every_weights_terms_add_up_to_the_real_grad(name):
    loss = GRAPHS[name]()
    weights = data_of(mg.draw(loss))["weights"]
    loss.backward()
    variables = {node.info for node in history([loss._current_node()]) if node.op is None and node.info}
    right = [variable.grad.abs().max().item() for variable in variables if variable.grad is not None]
    ours = [abs(sum(term["share"] for term in weight["terms"])) for weight in weights]
    assert sorted(ours) == pytest.approx(sorted(right), rel=1e-3, abs=1e-7)


def test_no_weight_is_dropped():
    loss = nn.GRU(2, 2, num_layers=5)(mg.randn(2, 1, 2))[0].sum()
    assert len(data_of(mg.draw(loss))["weights"]) == 20


@pytest.mark.parametrize("name", ["deep_bidirectional", "attention_in_the_loop", "overflow", "no_loss", "perceptron"])
def test_every_moment_and_every_node_shows_at_every_detail(name, visit):
    page = visit(mg.draw(GRAPHS[name]()))
    shown = [text for _, _, text in walk(page, "() => document.querySelector('#current').textContent")]
    for detail in ("cell", "gate", "op"):
        page.select_option("#detail", detail)
        page.click("#fit")
        shown += page.evaluate("""() => [...document.querySelectorAll("#stage [role=button]")].map((node) => {
            node.dispatchEvent(new Event("click", { bubbles: true }));
            return document.querySelector("#described").textContent;
        })""")
    assert len(shown) > 10
    assert not [text for text in shown if re.search(r"^$|undefined|null|false|\[object", text)]


def test_click_or_enter_describes_what_the_box_names(visit):
    output, _ = nn.LSTM(3, 8)(mg.randn(3, 1, 3))
    loss = output[-1].sum()
    page, unrolled = visit(mg.draw([loss, output], detail="gate")), mg.unroll(loss)
    page.click("#fit")
    for selector, name in [(".gate", "f"), (".output", "h")]:
        page.locator(f"#stage {selector}", has_text=f"{name}₂").click()
        assert page.locator("#picked h2").all_inner_texts() == [f"{name}₂"]
        right = [*unrolled.values(name)[1, 0], *unrolled.grads(name)[1, 0]]
        assert cells(page, "#picked") == pytest.approx(right, rel=1e-5)
        assert list(map(number, page.locator("#picked .row .cell").all_inner_texts())) == pytest.approx(right, 6e-3)
    page.keyboard.press("Escape")
    assert page.locator("#picked").is_hidden()
    for text, names in [("W, b", ["W", "b"]), ("c₀", ["c₀"]), ("x₃", ["x₃"])]:
        page.locator("#stage [role=button]", has_text=text).first.press("Enter")
        assert page.locator("#picked h2").all_inner_texts()[: len(names)] == names


def test_any_step_of_a_long_sequence_opens_at_any_detail_in_either_pass(long, visit):
    page, unrolled = visit(mg.draw(long)), mg.unroll(long)
    assert page.locator(".tick").count() == 24
    assert page.inner_text("#verdict").startswith("The gradient from step 24 reaches")
    sizes = unrolled.grad_norms("l0.h")
    heights = page.eval_on_selector_all(".whole", "all => all.map(e => parseFloat(e.style.height))")
    assert np.corrcoef(heights, np.log(sizes))[0, 1] == pytest.approx(1, abs=1e-6)

    page.fill("#step", "20")
    page.keyboard.press("Enter")
    assert re.search("Forward.*t = 20", page.inner_text("#status"))
    assert cells(page, "#current")[-4:] == pytest.approx(unrolled.values("l0.h")[19, 0], rel=1e-5)
    page.select_option("#pass", "backward")
    assert "Backward: op 1 of" in page.inner_text("#status")
    page.select_option("#row", "0")
    page.fill("#step", "20")
    page.keyboard.press("Enter")
    assert cells(page, "#current")[:4] == pytest.approx(unrolled.grads("l0.h")[19, 0], rel=1e-5)
    page.locator(".tick").nth(9).click()
    assert re.search("Backward.*t = 10", page.inner_text("#status"))
    for key, text in [("1", "h₁₀"), ("2", "reset r₁₀"), ("3", "r₁₀")]:
        page.keyboard.press(key)
        assert is_in_view(page, "#stage .node.lit")
        assert text in page.locator("#stage").text_content()
        assert smallest_text(page) >= 11
    assert "r₂₀" not in page.locator("#stage").text_content()
    page.select_option("#row", "3")
    assert "layer 2 ← · t = 10" in page.inner_text("#status")


def test_timeline_marks_where_under_one_percent_of_the_gradient_is_left(visit):
    """With one layer and one loss, all of a state's gradient comes from the last step."""
    mg.manual_seed(0)
    loss = nn.RNN(3, 4)(mg.randn(12, 1, 3))[0][-1].sum()
    page = visit(mg.draw(loss))
    sizes = mg.unroll(loss).grad_norms("h")
    end = np.flatnonzero(sizes < 0.01 * sizes[-1])[-1]
    assert page.locator(".tick", has_text="◆").get_attribute("title").startswith(f"t = {end + 1} ")


def test_more_steps_bring_few_more_shapes():
    def stencils(steps):
        return len(data_of(mg.draw(nn.GRU(3, 4)(mg.randn(steps, 1, 3))[0][-1].sum()))["views"]["op"]["stencils"])

    assert stencils(40) < 2 * stencils(10)


def test_timeline_has_the_labels_and_says_where_detach_cuts(visit):
    cell, h, loss = nn.RNNCell(3, 4), mg.zeros(1, 4), 0
    for t, x in enumerate(mg.randn(6, 1, 3)):
        h = cell(x, h.detach() if t == 3 else h)
        loss = loss + h.sum()
    page = visit(mg.draw(loss, labels=["a", "b", "c", "d", "e", "<f>"]))
    assert page.locator(".tick .label").all_inner_texts() == ["a", "b", "c", "d", "e", "<f>"]
    assert page.locator(".tick", has_text="✂").get_attribute("title").startswith("t = 4 ")
    seen = walk(page, "() => document.querySelector('#current').textContent")
    assert [status[-9:] for status, _, text in seen if "Cut by detach()" in text] == ["t = 4 · d"]


def test_a_step_that_no_gradient_reaches_says_so(visit):
    cell, states = nn.RNNCell(3, 4), [mg.zeros(1, 4)]
    for x in mg.randn(4, 1, 3):
        states.append(cell(x, states[-1]))
    page = visit(mg.draw([states[2].sum(), states[4]]), "#pass=backward&step=3")
    assert "no gradient reaches t = 3" in page.inner_text("#status")
    assert page.input_value("#step") == "3"


def test_steps_behind_a_cut_show_no_gradient_and_no_other_op(visit):
    cell, h, losses = nn.RNNCell(3, 4), mg.zeros(1, 4), []
    for chunk in mg.randn(2, 3, 1, 3):
        h = h.detach()
        for x in chunk:
            h = cell(x, h)
        losses.append(h.sum())
    page = visit(mg.draw(losses[::-1]), "#pass=backward")
    page.locator(".tick").nth(1).click()
    for t, name in [(2, "h₂"), (1, "h₁")]:
        assert page.inner_text("#status").endswith(f"no gradient reaches t = {t}")
        assert page.inner_text("#current h2") == f"No gradient reaches {name}"
        assert page.locator("#current :is(.number, .cell)").count() == 0
        assert name in page.locator("#stage .node.lit").text_content()
        page.keyboard.press("ArrowRight")


def attending(tokens):
    encoder, query = nn.GRUCell(3, 4), mg.randn(4, requires_grad=True)
    h, states = mg.zeros(4), []
    for x in mg.randn(tokens, 3):
        h = encoder(x, h)
        states.append(h)
    memory = mg.stack(states)
    memory.retain_grad()
    alpha = (memory @ query).softmax(0)
    context = alpha @ memory
    return context.square().sum(), memory


def test_ops_are_written_with_the_authors_variables(visit):
    W, h = mg.randn(7, 4, requires_grad=True), mg.zeros(2, 4)
    query = mg.randn(2, 1, 2, requires_grad=True)
    states = []
    for x in mg.randn(2, 2, 3):
        hx = mg.cat([h, x], 1)
        h = hx @ W
        h = mg.tanh(h)
        states.append(h)
    memory = mg.stack(states, 1)
    alpha = query.softmax(-1)
    context = alpha @ memory
    headings = {heading for _, heading, _ in walk(visit(mg.draw(context.sum())))}
    assert {"hx₂ = concat(h₁, x₂)", "h₂#1 = hx₂ @ W", "h₂ = tanh(h₂#1)", "context = alpha @ memory"} <= headings


def test_a_state_of_another_row_is_named_with_its_row(visit):
    lower, upper = nn.GRUCell(3, 4), nn.RNNCell(4, 4)
    h = mg.zeros(1, 4)
    for cell, inputs in [(lower, mg.randn(2, 1, 3)), (upper, mg.randn(2, 1, 4))]:
        for x in inputs:
            h = cell(x, h)
    seen = walk(visit(mg.draw(h.sum())))
    assert any(re.search("h₂ of .*GRU", heading) for status, heading, _ in seen if "RNN" in status)
    assert not any(" of " in heading for status, heading, _ in seen if "GRU" in status)


@pytest.mark.parametrize("name", ["deep_bidirectional", "attention_in_the_loop", "perceptron"])
def test_no_two_results_of_a_step_have_one_name(name):
    nodes = data_of(mg.draw(GRAPHS[name]()))["nodes"].values()
    named = [(node["name"], node["step"]) for node in nodes if node["name"] and node.get("step") is not None]
    assert len(named) == len(set(named))


def test_initial_states_are_numbered_by_their_lag():
    W, states = mg.randn(4, 4, requires_grad=True), [mg.randn(4), mg.randn(4)]
    for x in mg.randn(4, 4):
        h = mg.tanh(x + states[-2] @ W)
        states.append(h)
    data = data_of(mg.draw(mg.stack(states[2:]).sum()))
    first_values = {node["name"]: first_value(data, node) for node in data["nodes"].values()}
    assert [first_values["h₋₁"], first_values["h₀"]] == pytest.approx([states[0][0].item(), states[1][0].item()], 1e-5)


def test_what_is_left_of_an_initial_state_is_not_called_by_its_name():
    W, h = mg.randn(3, 1, requires_grad=True), mg.ones(1)
    for x in mg.randn(4, 3):
        h = 0.5 * h + x @ W
    data = data_of(mg.draw(h.sum()))
    named = [node for node in data["nodes"].values() if "h₀" in node["name"]]
    assert [(node["name"], first_value(data, node)) for node in named] == [("term from h₀", 0.5)]


@pytest.mark.parametrize("steps", [None, [2, 3]])
def test_attention_shows_what_every_encoder_step_gets(steps, visit):
    loss, memory = attending(8)
    drawing = mg.draw(loss, steps=steps)
    stack = next(number for number, node in data_of(drawing)["nodes"].items() if node["name"] == "memory")
    page = visit(drawing, f"#pass=backward&op={stack}")
    loss.backward()
    assert page.inner_text("#current h2") == "memory = stack(h₁, h₂, …, h₈)"
    assert page.locator(".sizes tbody td:first-child").all_inner_texts() == [f"To h{t}" for t in "₁₂₃₄₅₆₇₈"]
    assert numbers(page, ".sizes") == pytest.approx(np.linalg.norm(memory.grad.numpy(), axis=1), rel=1e-5)


def test_a_sum_whose_terms_cancel_ends_at_the_real_grad(visit):
    w, h = mg.tensor(1.0, dtype=mg.float64, requires_grad=True), mg.tensor(0.0, dtype=mg.float64)
    for x in mg.tensor([1.23456789, -1.0, -0.2346], dtype=mg.float64):
        h = h + w * x
    page = visit(mg.draw(h.sum()))
    page.keyboard.press("End")
    assert numbers(page, ".weight tfoot") == pytest.approx([1.23456789 - 1.2346], rel=1e-5)


def test_with_lengths_a_states_name_goes_with_the_gradient_that_unroll_gives(visit):
    output, (_, c_n) = nn.LSTM(2, 2)(mg.randn(4, 2, 2), lengths=[4, 2])
    loss = output.sum() + c_n.sum()
    look = """() => [...document.querySelectorAll("#current summary")].map((e) => e.textContent)"""
    summaries = [text for _, _, found in walk(visit(mg.draw(loss)), look) for text in found]
    for name in "hc":
        shown = [re.match(rf"∂L/∂{name}₃ shape.*?norm (0\.0*\d{{1,3}}|\d\.\d{{1,3}})", text) for text in summaries]
        norms = [float(match[1]) for match in shown if match]
        assert norms == pytest.approx([mg.unroll(loss).grad_norms(name)[2]], rel=1e-2)


@pytest.mark.parametrize("batch_first", [False, True])
def test_a_nan_in_the_target_of_a_whole_sequence_is_shown_in_its_step(batch_first, visit):
    x, target = mg.randn(24, 2, 3), mg.randn(24, 2, 1)
    target[21, 1] = np.nan
    if batch_first:
        x, target = x.transpose(0, 1), target.transpose(0, 1)
    prediction = nn.Linear(4, 1)(nn.RNN(3, 4, batch_first=batch_first)(x)[0])
    page = visit(mg.draw(nn.functional.mse_loss(prediction, target)))
    page.click("#fault")
    assert page.inner_text("#status").endswith("t = 22")
    assert page.locator(".tick.now", has_text="⚠").get_attribute("title").startswith("t = 22 ")
    assert ("⚠ at [1, 21, 0]" if batch_first else "⚠ at [21, 1, 0]") in page.inner_text("#current")
    assert page.locator("#stage .node.fault").count() == page.locator("#stage .node.lit").count() == 1
    assert is_in_view(page, "#stage .node.fault")


def test_a_gradient_that_fails_in_an_op_on_the_whole_sequence_has_its_step():
    keep = mg.ones(6, 1, 4)
    keep[3] = 0
    with np.errstate(all="ignore"):
        data = data_of(mg.draw((nn.RNN(3, 4)(mg.randn(6, 1, 3))[0].square() * keep).sqrt().sum()))
    assert data["fault"]["isBackward"]
    assert data["steps"][data["fault"]["step"]]["t"] == 4


def test_zoom_keeps_the_op_in_view_and_arrows_work_from_the_step_box(visit):
    page = visit(mg.draw(course()))
    for _ in range(6):
        page.keyboard.press("+")
        assert is_in_view(page, "#stage .node.lit")
    page.focus("#step")
    page.keyboard.press("ArrowRight")
    assert "op 2 of" in page.inner_text("#status")


def test_a_phone_shows_the_picture_and_the_chain_rule_together(visit):
    page = visit(mg.draw(course()), width=360)
    page.set_viewport_size({"width": 360, "height": 640})
    look = """() => document.querySelector("#current > div").getBoundingClientRect().bottom"""
    assert 0 < max(bottom for _, _, bottom in walk(page, look)) <= 640
    assert is_in_view(page, "#stage .node.lit")


def test_steps_before_a_nan_are_clean_and_a_button_goes_to_it(visit):
    x = mg.randn(6, 1, 3)
    x[3, 0, 1] = np.nan
    page = visit(mg.draw(nn.RNN(3, 4)(x)[0].sum()), "#step=3")
    visible = """all => all.filter(e => getComputedStyle(e).visibility == "visible" && !e.closest(".later"))"""
    texts = page.eval_on_selector_all("#stage text", f"{visible}.map(e => e.textContent)")
    assert "h₃" in texts
    assert {text for text in texts if "NaN" in text} <= {"mean NaN"}  # of x₄, which is given
    assert page.locator(".tick", has_text="⚠").get_attribute("title").startswith("t = 4 ")
    page.click("#fault")
    assert page.inner_text("#current h2").startswith("x₄")
    assert "first NaN" in page.inner_text("#current")
    assert "x₄" in page.locator("#stage .fault.lit").text_content()


def test_first_fault_is_where_it_is_made_and_a_harmless_mask_is_none():
    w = mg.tensor([0.0, 1.0], requires_grad=True)

    def fault(loss):
        data = data_of(mg.draw(loss))
        return data["fault"] and (data["nodes"][str(data["fault"]["node"])]["op"], data["fault"]["isBackward"])

    with np.errstate(all="ignore"):
        assert fault((-(w * 2).log()).sum()) == ("log", False)
        assert fault((w * 2).sqrt().sum()) == ("sqrt", True)
        assert fault(w.masked_fill(w > 0, -np.inf).softmax(0)[0]) is None


def test_it_opens_at_step_1_and_the_address_remembers_the_place(visit):
    page = visit(mg.draw(lstm()))
    assert page.inner_text("#status").endswith("t = 1")
    for key in ["End", "3", *["ArrowLeft"] * 20]:
        page.keyboard.press(key)
    status = page.inner_text("#status")
    page.reload()
    page.wait_for_selector("#stage .node")
    assert (page.inner_text("#status"), page.input_value("#detail")) == (status, "op")
    page.evaluate("location.hash = 'op=nonsense&detail=constructor'")
    page.wait_for_selector("#status:has-text('Forward')")


def test_play_pause_and_keys(visit):
    page = visit(mg.draw(course()))
    page.clock.install()
    page.clock.pause_at("2100-01-01")
    page.click("#next")
    page.keyboard.press("Space")
    page.clock.run_for(2500)
    assert page.inner_text("#play") == "Pause"
    page.click("#play")
    page.clock.run_for(2500)
    assert "op 5 of" in page.inner_text("#status")
    assert page.locator("#stage .grad[id^=g]:not(.unsent)").count() == 0
    page.keyboard.press("End")
    assert page.locator("#stage .unsent").count() == 0
    page.keyboard.press("3")
    page.keyboard.press("0")
    assert page.locator("#stage .weight").count() == 6


def test_pan_zoom_and_fit(visit):
    page = visit(mg.draw(course()))
    loss = page.locator("#stage .loss")
    start = loss.bounding_box()
    page.mouse.move(300, 400)
    page.mouse.down()
    page.mouse.move(350, 430)
    page.mouse.up()
    assert loss.bounding_box()["x"] == pytest.approx(start["x"] + 50, abs=1)
    page.click("#zoom-in")
    assert loss.bounding_box()["width"] == pytest.approx(1.3 * start["width"], rel=0.02)
    page.click("#fit")
    assert loss.bounding_box() == pytest.approx(start, abs=1)


def test_text_stays_readable_and_the_op_in_view_at_any_size(visit):
    page = visit(mg.draw(nn.LSTM(3, 16)(mg.randn(12, 1, 3))[0].sum(), detail="gate"), "#step=9", width=360)
    for width, height in [(360, 720), (844, 390), (1920, 1080), (1280, 720)]:
        page.set_viewport_size({"width": width, "height": height})
        settle(page)
        assert smallest_text(page) >= 11
        assert is_in_view(page, "#stage .node.lit")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.keyboard.press("+")
    chosen = smallest_text(page)
    page.set_viewport_size({"width": 1920, "height": 1080})
    page.keyboard.press("3")
    settle(page)
    assert smallest_text(page) == pytest.approx(chosen, rel=0.01)
    page.keyboard.press("Tab")
    assert page.evaluate("getComputedStyle(document.activeElement).outlineWidth") == "3px"


def test_it_is_dark_in_the_dark(visit):
    page = visit(mg.draw(course()))
    imread = pytest.importorskip("matplotlib.image").imread
    assert imread(io.BytesIO(page.screenshot()))[..., :3].mean() > 0.8
    page.emulate_media(color_scheme="dark")
    assert imread(io.BytesIO(page.screenshot()))[..., :3].mean() < 0.2


def test_values_false_and_grads_false_hold_on_the_page():
    assert all("value" not in node for node in data_of(mg.draw(course(), values=False))["nodes"].values())
    data = data_of(mg.draw(course(), grads=False))
    assert (data["backward"], data["weights"], data["rows"][0]["verdict"]) == ([], [], None)


def test_names_stay_text(visit):
    name = '</script><img src=x>{{data}} 1,2 x="3'
    loss = mg.tensor(2.0, requires_grad=True, name=name).tanh()
    page = visit(mg.draw(loss, title=f"</title>{name}"))
    assert page.title() == f"</title>{name}"
    assert name in page.inner_text("#current")
    assert name in page.locator("#stage").text_content()
    assert page.locator("img:not(#still img)").count() == 0


def test_a_tab_or_a_stencils_blank_in_a_name_stays_text(visit):
    page = visit(mg.draw(mg.tensor(2.0, requires_grad=True, name="a\tb{}c").tanh()))
    assert page.locator("#stage .node", has_text="{}c").locator("text").all_text_contents()[:2] == [r"a\tb{}c", "2"]


def test_it_runs_inline_in_a_notebook(visit):
    page = visit(f'<!doctype html><meta charset="utf-8">{mg.draw(course()).page()._repr_html_()}')
    frame = page.frame_locator("iframe")
    frame.locator("#stage .loss").wait_for()
    frame.locator("#next").click()
    assert "op 2 of" in frame.locator("#status").inner_text()
    assert page.locator("img").is_hidden()
    assert page.inner_text("body").strip() == ""


def test_the_sanitizing_html_export_shows_a_note_and_no_source_text(browser):
    nbconvert = pytest.importorskip("nbconvert")
    notebooks = pytest.importorskip("nbformat.v4")
    output = notebooks.new_output("display_data", {"text/html": mg.draw(course()).page()._repr_html_()})
    notebook = notebooks.new_notebook(cells=[notebooks.new_code_cell("", outputs=[output])])
    exported, _ = nbconvert.HTMLExporter(sanitize_html=True).from_notebook_node(notebook)
    page = browser.new_page(java_script_enabled=False, offline=True)
    page.set_content(exported)
    shown = page.inner_text(".jp-OutputArea-output").strip()
    page.close()
    assert shown.startswith("Scripts may not run here")
    assert shown.endswith('drawing.save("page.html").')


def test_without_scripts_it_shows_the_still_picture_and_says_why(browser):
    page = browser.new_page(java_script_enabled=False)
    page.set_content(mg.draw(course()).page().html)
    assert page.inner_text("body").strip().startswith("Scripts may not run here")
    assert page.locator("img").bounding_box()["width"] > 300
    assert page.locator("#play").is_hidden()
    page.close()


def test_large_tensors_are_summarised_and_the_page_says_so(visit):
    drawing = mg.draw(nn.LSTM(64, 256)(mg.randn(3, 32, 64))[0].sum())
    assert len(drawing.page().html.encode()) < 1_000_000
    page = visit(drawing, "#step=1")
    page.locator("#current summary").last.press("Enter")
    assert "The first 8 × 32 of 8192 numbers" in page.inner_text("#current")


def test_too_long_a_sequence_is_refused_and_steps_chooses_a_part(monkeypatch):
    monkeypatch.setattr(page_module, "_FEW_OPS", 1000)  # so that a plain RNN has too many
    loss = nn.RNN(1, 1)(mg.randn(501, 1))[0].sum()
    with pytest.raises(ValueError, match=r"501 steps.*at most 500 steps.*steps=range"):
        mg.draw(loss).page()
    data = data_of(mg.draw(loss, steps=range(400, 403)))
    assert [step["t"] for step in data["steps"]] == [401, 402, 403]
    assert len(data["nodes"]) < 200
    assert {len(weight["terms"]) for weight in data["weights"]} == {501}


def with_many_ops():
    """Ops whose formulas have words, a hook, and a gradient that detach() cuts."""
    w, h = mg.randn(3, 3, requires_grad=True), mg.randn(3)
    for t, x in enumerate(mg.randn(3, 3)):
        h = mg.where(x > 0, mg.maximum(h @ w, x), x.reshape(1, 3).expand(2, 3).amax(0))
        h.register_hook(lambda grad: 2 * grad)
        h = h.detach() if t == 0 else h
    loss = mg.cat([h, h[:2]])[mg.tensor([0, 4])].sum()
    loss.backward()
    return loss


ALL_WORDS = """() => [
    document.title,
    ...[...document.querySelectorAll("header, nav, aside")].map((part) => part.innerHTML.replace(/<.*?>|&\\w+;/g, " ")),
    ...[...document.querySelectorAll("[title], [aria-label]")].map((one) => `${one.title} ${one.ariaLabel ?? ""}`),
].join(" ")"""
NOT_PROSE = {"NaN", "inf", "Home", "End", "Space", "Shift", "LSTM", "GRU", "RNN", "tanh", "log", "max", "grad"}


def prose_in(text):
    """English words, without calls, arguments, attributes and names with an underscore."""
    return set(re.findall(r"(?<![\w.=])[A-Za-z]{2,}(?![A-Za-z0-9_(=.])", text)) - NOT_PROSE


@pytest.mark.parametrize(
    "make", [course, with_many_ops, *map(GRAPHS.get, ["ragged_classifier", "overflow", "no_loss"])]
)
def test_korean_page_has_no_english_of_ours(make, visit):
    page = visit(mg.draw(make(), language="ko"))
    shown = page.evaluate(f"""() => {{
        const press = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", {{ key, bubbles: true }}));
        const seen = new Set();
        const look = () => ({ALL_WORDS})().split(" ").forEach((word) => seen.add(word));
        press("End");
        for (let before; before !== location.hash; press("ArrowLeft")) {{
            before = location.hash;
            look();
        }}
        for (const node of document.querySelectorAll("#stage [role=button]")) {{
            node.dispatchEvent(new Event("click", {{ bubbles: true }}));
            look();
        }}
        press(" ");
        look();
        return [...seen].join(" ");
    }}""")
    assert page.get_attribute("html", "lang") == "ko"
    assert "순전파:" in shown
    assert ("역전파:" in shown) == (make.__name__ != "no_loss")
    names = set(re.findall(r"[A-Za-z]+", inspect.getsource(make))) - set(keyword.kwlist)
    assert prose_in(shown) - names == set()


def test_korean_page_leaves_the_users_words(visit):
    value, left = mg.tensor(0.5, requires_grad=True, name="value"), mg.tensor(1.0)
    for _ in range(2):
        left = value * left
    page = visit(mg.draw(left, title="[[First]]", labels=["step", "{name}"], language="ko"), "#pass=backward")
    assert page.title() == "[[First]]"
    assert page.locator(".tick .label").all_text_contents() == ["step", "{name}"]
    assert page.locator(".send h3 b").all_inner_texts() == ["value 쪽으로", "left₁ 쪽으로"]
    assert page.inner_text("#verdict").startswith("시점 2의 기울기는 2개 시점 중 2개에 도달합니다.")


def test_english_page_carries_no_korean():
    drawing = mg.draw(course())
    assert not re.search("[가-힣]", drawing.page().html + json.dumps(data_of(drawing), ensure_ascii=False))
