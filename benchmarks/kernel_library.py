"""A training step with KEEL_KERNELS=aten, as a ratio to Keel without it."""

from speed import cost_of

if __name__ == "__main__":
    for name in ("small-gpt", "cnn"):
        print(f"{name}: {cost_of(name, 'keel', {'KEEL_KERNELS': 'aten'})[0]:.2f} times as long with the library")
