"""What a reader does with the playground."""

import base64
import gzip

PATIENCE_MS = 90_000
NEURON = """import minigrad as mg
w = mg.tensor(0.5, requires_grad=True)  # 0..2
steps = 3  # 1..5
h = mg.tensor(1.0)
for t in range(steps):
    h = mg.tanh(w * h)
loss = h ** 2
print(f"loss {loss.item():.4f}")
"""


def fragment(code):
    return "#code=" + base64.urlsafe_b64encode(gzip.compress(code.encode())).decode().rstrip("=")


def watched_context(browser, server, faults, **options):
    """A browser profile. It notes uncaught errors, breaches of the policy, and requests to other hosts."""
    context = browser.new_context(**{"locale": "en-US", "viewport": {"width": 1024, "height": 768}} | options)
    context.set_default_timeout(PATIENCE_MS)
    context.on("weberror", lambda error: faults.append(str(error.error)))
    context.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    own = (server.url, "data:", "blob:")
    context.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    return context


def write(page, code):
    page.locator(".cm-content").focus()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(code)


def editor(page):
    return page.locator(".cm-content")


def assert_held(page):
    """The code waits for a click."""
    page.wait_for_selector("#notice-run")
    assert page.get_attribute("#stop", "aria-disabled") == "true"
