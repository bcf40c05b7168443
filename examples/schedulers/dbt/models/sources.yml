sources:
  - name: abnet
    schema: main
    tables:
      - name: abnet_serving
      - name: abnet_results

models:
  - name: user_arms
    columns:
      - name: user_id
        data_tests: [unique, not_null]
