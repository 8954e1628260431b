from leafindex.cli.app import main

main()
