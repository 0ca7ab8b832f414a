from t2sfast.cli import main

raise SystemExit(main())
