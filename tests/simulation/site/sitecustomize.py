"""With this folder on PYTHONPATH, every Python process that is started sees the simulated card."""

from tests.simulation.driver import install

install()
