from deepsift.pipelines.cli import main

raise SystemExit(main())
