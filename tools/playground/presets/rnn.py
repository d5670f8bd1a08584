import minigrad as mg

w_xh = mg.tensor(0.5, requires_grad=True)  # -2..2
w_hh = mg.tensor(0.8, requires_grad=True)  # -2..2

h = mg.tensor(0.0)
for x in mg.tensor([1.0, 0.0, 1.0]):
    h = mg.tanh(w_xh * x + w_hh * h)
loss = 0.5 * (h - 1) ** 2
loss.backward()
print(f"w_hh.grad = {w_hh.grad:.6f}")
