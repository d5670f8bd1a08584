import minigrad as mg

forget_bias = 1.0  # -5..5
steps = 2  # 2..20

W_f, W_i, W_g, W_o = (mg.randn(5, 3, requires_grad=True) for _ in range(4))
h, c = mg.zeros(3), mg.zeros(3)
for x in 0.5 * mg.randn(steps, 2):
    hx = mg.cat([h, x])
    f = mg.sigmoid(hx @ W_f + forget_bias)
    i = mg.sigmoid(hx @ W_i)
    g = mg.tanh(hx @ W_g)
    o = mg.sigmoid(hx @ W_o)
    c = f * c + i * g
    h = o * mg.tanh(c)
loss = h.sum()
loss.backward()
