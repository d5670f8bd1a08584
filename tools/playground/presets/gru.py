import minigrad as mg

update_bias = 0.0  # -5..5
steps = 2  # 2..20

W_r, W_z, W_g = (mg.randn(5, 3, requires_grad=True) for _ in range(3))
h = mg.zeros(3)
for x in 0.5 * mg.randn(steps, 2):
    hx = mg.cat([h, x])
    r = mg.sigmoid(hx @ W_r)
    z = mg.sigmoid(hx @ W_z + update_bias)
    g = mg.tanh(mg.cat([r * h, x]) @ W_g)
    h = z * h + (1 - z) * g
loss = h.sum()
loss.backward()
