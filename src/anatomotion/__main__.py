from anatomotion.cli.commands import main

raise SystemExit(main())
