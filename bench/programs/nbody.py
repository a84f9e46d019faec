# A body is a position, a velocity and a mass.
def attract(pairs, dt):
    for p, q in pairs:
        x = p[0] - q[0]
        y = p[1] - q[1]
        z = p[2] - q[2]
        force = dt / (x * x + y * y + z * z + 0.1) ** 1.5
        towards_q = q[6] * force
        towards_p = p[6] * force
        p[3] -= x * towards_q
        p[4] -= y * towards_q
        p[5] -= z * towards_q
        q[3] += x * towards_p
        q[4] += y * towards_p
        q[5] += z * towards_p


def move(bodies, dt):
    for p in bodies:
        p[0] += dt * p[3]
        p[1] += dt * p[4]
        p[2] += dt * p[5]


system = [[float(k), k * k % 3 - 1.0, k * 0.25, 0.1 * k, 0.3 - 0.1 * k, 0.05, 1.0 + k] for k in range(5)]
couples = [(system[j], system[k]) for j in range(5) for k in range(j + 1, 5)]
for _ in range(steps):
    attract(couples, 0.00002)
    move(system, 0.00002)
round(1e6 * sum(abs(p[0]) + abs(p[1]) + abs(p[2]) for p in system))
