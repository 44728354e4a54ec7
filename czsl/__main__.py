from czsl.cli import main

main()
