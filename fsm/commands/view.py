"""`fsm view` serves a scene to the browser."""

import logging
import socket
from argparse import Namespace
from contextlib import closing

from fsm.commands.renderables import open_renderable, parse_background
from fsm.scene.browser import require_viser
from vision.core.errors import InputError

logger = logging.getLogger(__name__)


def run(options: Namespace) -> None:
    require_viser()
    from fsm.commands.viewer import Viewer

    _require_own_address(options.host, options.port)
    scene = open_renderable(options.scene, options.device)
    background = parse_background(scene, options.background)
    if options.host not in ("127.0.0.1", "localhost", "::1"):
        logger.warning("Anyone who can reach %s can see the scene: there is no password.", options.host)
    with closing(Viewer(scene, options.host, options.port, background)) as viewer:
        print(f"Open {viewer.address} in a browser. Ctrl-C stops.", flush=True)
        while True:
            viewer.refresh()


def _require_own_address(host: str, port: int) -> None:
    """Refuse an address that cannot be listened on, where viser would try one port after another for ever."""
    if port > 65535:
        raise InputError(f"--port must be at most 65535, not {port}.")
    try:
        socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(f"Cannot listen on {host}: {error.strerror}. Give an address of this machine.") from error
