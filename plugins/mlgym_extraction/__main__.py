from mlgym_extraction.cli import main

main()
