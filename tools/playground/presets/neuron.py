import minigrad as mg

w = mg.tensor(0.5, requires_grad=True)  # -3..3
b = mg.tensor(0.3, requires_grad=True)  # -3..3
x = mg.tensor(2.0)  # -2..2

y = mg.tanh(w * x + b)
loss = 0.5 * y**2
loss.backward()
print("w.grad =", w.grad, " b.grad =", b.grad)
