from hypothesis import settings

# Seeded and quick: a property test fails the same way on every machine.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
