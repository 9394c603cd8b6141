"""Usage: atari.py GAME COUNT SEED THREADS. Plays COUNT copies of an Atari game for its parent process.

Standard input is a socket, which carries both ways. The first line sent is "actions N", or "games NAME..."
if there is no such game. The first screens follow. From then on, each COUNT int32 actions are answered with
COUNT screens of 84 x 84 bytes, COUNT float32 rewards, and COUNT bytes that are 1 where an episode ended.
"""

import os
import signal
import socket
import sys
from contextlib import suppress

try:
    import numpy as np
    from ale_py import ALEInterface, LoggerMode, roms
    from ale_py.vector_env import AtariVectorEnv
except ModuleNotFoundError as error:
    sys.exit(
        f"{sys.executable} lacks {error.name}; set TALLY_ATARI_PYTHON to a Python with ale-py and gymnasium"
    )

ACTION_BYTES = 4


def playable_games() -> list[str]:
    return [name for name in roms.get_all_rom_ids() if ALEInterface.isSupportedROM(roms.get_rom_path(name))]


def serve(parent: socket.socket, game: str, count: int, seed: int, threads: int) -> None:
    ALEInterface.setLoggerMode(LoggerMode.Error)
    if game not in roms.get_all_rom_ids() or not ALEInterface.isSupportedROM(roms.get_rom_path(game)):
        parent.sendall(f"games {' '.join(playable_games())}\n".encode())
        return
    games = AtariVectorEnv(
        game,
        count,
        num_threads=min(threads, count),
        autoreset_mode="SameStep",
        frameskip=4,
        maxpool=True,
        grayscale=True,
        img_height=84,
        img_width=84,
        noop_max=30,
        # The network stacks screens, and the loss clips rewards.
        stack_num=1,
        reward_clipping=False,
    )
    parent.sendall(f"actions {games.single_action_space.n}\n".encode())
    parent.sendall(games.reset(seed=seed)[0])

    requests = parent.makefile("rb")
    # The socket closes when the parent ends, however it ends.
    while len(actions := requests.read(count * ACTION_BYTES)) == count * ACTION_BYTES:
        screens, rewards, finished, cut_short, _ = games.step(np.frombuffer(actions, np.int32).copy())
        parent.sendall(b"".join((screens, rewards.astype(np.float32), finished | cut_short)))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(ConnectionError):
        serve(socket.socket(fileno=os.dup(0)), sys.argv[1], *map(int, sys.argv[2:]))
