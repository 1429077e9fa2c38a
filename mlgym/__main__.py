from mlgym.cli.main import main

main()
