from argparse import ArgumentParser, Namespace

from tflite_gate.ci.container import find_engine, image_name, provide_image


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--name-only", action="store_true", help="build nothing; the name changes with the content")


def run(arguments: Namespace) -> int:
    print(image_name() if arguments.name_only else provide_image(find_engine()))
    return 0
