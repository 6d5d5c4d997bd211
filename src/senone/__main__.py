from senone.cli import run

run()
