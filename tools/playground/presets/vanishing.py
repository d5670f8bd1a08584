import minigrad as mg

w_hh = mg.tensor(0.5, requires_grad=True)  # 0..2
steps = 10  # 2..30

h = mg.tensor(0.0)
for x in mg.ones(steps):
    h = w_hh * h + x  # no tanh, so each step's factor is w_hh
loss = h  # the gradient starts at 1
loss.backward()
