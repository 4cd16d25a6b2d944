# SPDX-License-Identifier: GPL-2.0
"""The shipper and its receivers, each ended with its test."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from host.ship.certificates import Authority, Identity
from host.ship.loopback import Port
from host.ship.rsyslog import Rsyslog
from host.ship.shipper import Shipper
from host.ship.web_server import WebServer


@pytest.fixture(scope="session")
def authority(tmp_path_factory: pytest.TempPathFactory) -> Authority:
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def receivers() -> Iterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def shipper(tmp_path: Path, receivers: ExitStack) -> Iterator[Shipper]:
    """It depends on the receivers so that it ends before they give up their ports."""
    made = Shipper(tmp_path)
    yield made
    made.stop()


@pytest.fixture
def start_rsyslog(
    tmp_path_factory: pytest.TempPathFactory, receivers: ExitStack, authority: Authority
) -> Callable[..., Rsyslog]:
    def start(scheme: str, identity: Identity | None = None) -> Rsyslog:
        rsyslog = Rsyslog(tmp_path_factory.mktemp("rsyslog"), scheme, authority, identity)
        receivers.enter_context(closing(rsyslog)).start()
        return rsyslog

    return start


@pytest.fixture
def start_web(receivers: ExitStack) -> Callable[..., WebServer]:
    return lambda *tls: receivers.enter_context(closing(WebServer(*tls)))


@pytest.fixture
def web(start_web: Callable[..., WebServer]) -> WebServer:
    return start_web()


@pytest.fixture
def closed_port(receivers: ExitStack) -> Port:
    return receivers.enter_context(closing(Port()))
