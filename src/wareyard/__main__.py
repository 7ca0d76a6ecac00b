from wareyard.cli.main import main

raise SystemExit(main())
