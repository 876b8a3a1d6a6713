import click


@click.command()
def stop(): ...
@click.command()
def plan(): ...
