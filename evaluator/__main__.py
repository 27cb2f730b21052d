from evaluator.cli import program

program()
