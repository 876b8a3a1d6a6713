from hypothesis import HealthCheck, settings

# No deadline, because the first example compiles.
settings.register_profile(
    "bide",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("bide")
