from logsieve.cli.main import main

raise SystemExit(main())
