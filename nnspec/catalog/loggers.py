"""Where live curves go."""

from nnspec.catalog.choice import Choice, File, optional


class Logger(Choice, family="logger"):
    pass


class Tensorboard(Logger, name="tensorboard"):
    """Writes figures, the graph, input images and feature maps for TensorBoard. It needs `nnspec[tensorboard]`."""

    short = "log_dir"

    log_dir: File | None = optional(
        None, "A folder that gets one folder for each run; by default, the events go into the run's own."
    )


class Visdom(Logger, name="visdom"):
    """Posts curves, input images and feature maps to a Visdom server."""

    short = "server"

    server: str = optional("http://localhost:8097", "The server's address.", pattern=r"^https?://")
    env: str | None = optional(None, "The environment to draw in; by default, the run folder's name.")
