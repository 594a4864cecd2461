"""The parts of banded ridge, which `nipype_rsa.core.encoding.banded` puts together."""
