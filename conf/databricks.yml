# Two serverless jobs: a monthly refit, and nightly scoring. In this folder:
#   databricks bundle deploy --var input=main.crm.customers --var id=customer_id
bundle:
  name: nmfspark

sync:
  paths: [..] # a serverless job's wheel must be built under a synced folder

artifacts:
  wheel:
    type: whl
    path: ..
    build: python3 -m pip wheel --no-deps --wheel-dir dist .
    dynamic_version: true # serverless caches a wheel by its version, and would run the old code

variables:
  input:
    description: The Delta table to reduce. With its change data feed on, nights are incremental.
  id:
    description: The column that names a row.
  k:
    description: The number of factors.
    default: "10"
  store:
    description: The schema that holds the runs.
    default: main.nmfspark
  output:
    description: The table that others read.
    default: main.nmfspark.latest_factors

targets:
  dev:
    default: true
    mode: development # schedules are paused
  prod:
    mode: production
    workspace:
      root_path: /Workspace/Users/${workspace.current_user.userName}/.bundle/${bundle.name}/prod

resources:
  jobs:
    refit:
      name: nmfspark monthly refit
      schedule:
        quartz_cron_expression: 0 0 1 1 * ?
        timezone_id: UTC
      environments:
        - environment_key: wheel
          spec:
            environment_version: "5"
            dependencies: [../dist/*.whl]
      tasks:
        - task_key: train
          environment_key: wheel
          max_retries: 2
          python_wheel_task:
            package_name: nmfspark
            entry_point: train
            named_parameters:
              input: ${var.input}
              id: ${var.id}
              k: ${var.k}
              store: ${var.store}
              run-id: refit-{{job.run_id}} # the same in a retry, which therefore resumes
        - task_key: prune
          depends_on:
            - task_key: train
          environment_key: wheel
          python_wheel_task:
            package_name: nmfspark
            entry_point: prune
            named_parameters:
              store: ${var.store}
              keep: "6"

    score:
      name: nmfspark nightly scoring
      schedule:
        quartz_cron_expression: 0 0 3 * * ?
        timezone_id: UTC
      environments:
        - environment_key: wheel
          spec:
            environment_version: "5"
            dependencies: [../dist/*.whl]
      tasks:
        - task_key: transform
          environment_key: wheel
          max_retries: 2
          python_wheel_task:
            package_name: nmfspark
            entry_point: transform
            named_parameters:
              input: ${var.input}
              store: ${var.store}
              output: ${var.output}
              incremental: "true"
              max-drift: "1.5"
