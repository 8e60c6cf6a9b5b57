from bertcap.study.cli import main

raise SystemExit(main())
