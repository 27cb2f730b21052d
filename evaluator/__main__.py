from evaluator.cli import main

main(prog_name="evaluator")
