"""`python -m featmill`."""

from featmill.pipelines.cli.main import main

if __name__ == "__main__":
    main()
