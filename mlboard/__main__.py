from mlboard.cli import main

main()
