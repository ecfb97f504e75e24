from ringid.cli import main

main()
