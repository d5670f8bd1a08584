import minigrad as mg

kept = 3  # 1..5
w_xh = mg.tensor(0.5, requires_grad=True)
w_hh = mg.tensor(0.8, requires_grad=True)  # -2..2

xs = mg.tensor([1.0, 0.0, 1.0, 0.5, 0.0])
h = mg.tensor(0.0)
states = []
for t, x in enumerate(xs):
    if t == len(xs) - kept:
        h = h.detach()  # the value goes on, and the gradient stops
    h = mg.tanh(w_xh * x + w_hh * h)
    states.append(h)
loss = 0.5 * (h - 1) ** 2
loss.backward()
mg.draw([loss, states])  # with the steps before the cut
