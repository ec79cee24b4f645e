import pytest


@pytest.fixture(scope="session")
def oracle_cache(request):
    """Unlike our own builds, Paddle's are kept from one run to the next."""
    return request.config.cache.mkdir("paddle_builds")
