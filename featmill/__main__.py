"""The `featmill` program, and `python -m featmill`."""

from featmill.pipelines.cli.stopping import stoppable


def run() -> None:
    with stoppable():  # Before the imports that take time.
        from featmill.pipelines.cli.main import main

        main()


if __name__ == "__main__":
    run()
