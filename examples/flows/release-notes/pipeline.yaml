name: release-notes
description: Sort commit subjects into sections, write an opening line, and save the notes as a file.
input:
  type: Release
  required: [version, commits]
  input_schema:
    type: object
    properties:
      version: {type: string, pattern: "^[0-9][0-9A-Za-z.-]*$"}
      commits: {type: array, items: {type: string}}
nodes:
  - id: sort
    kind: llm_judge
    description: Say which section one commit belongs in.
    fan_out: true
    inputs: {subject: pipeline.input.commits}
    timeout: 2m
    retry: {max: 2, retry_on: [network, rate_limit, server_error]}
    signature_spec:
      temperature: 0
      input_schema:
        type: object
        properties: {subject: {type: string}}
        required: [subject]
      output_schema:
        type: object
        properties:
          section: {type: string, enum: [Added, Fixed, Internal]}
        required: [section]
        additionalProperties: false
      prompt: |
        Which section of the release notes does this commit belong in? Added is a new ability,
        Fixed is a fault that is gone, and Internal is anything that a user would not notice.

        Commit: {{ subject }}
  - id: sections
    kind: pure_function
    description: Group the commits that a user would notice.
    impl: extracted/notes.py:group
    inputs: {commits: pipeline.input.commits, verdicts: sort.output}
  - id: opening
    kind: agent_loop
    description: >
      Write the one sentence that opens these release notes. Read README.md if you need to know
      what the project is, and check the sentence with `fits`.
    tools: [read_file]
    loop_body: [fits]
    termination: {condition: the sentence fits, max_iterations: 6}
    timeout: 5m
    inputs: {sections: sections.output}
    output: str
  - id: fits
    kind: pure_function
    description: Say whether a sentence is short enough.
    impl: extracted/notes.py:fits
    input: {sentence: str}
    constants: {words_max: 25}
  - id: save
    kind: external_call
    description: Write the notes to a new file.
    impl: extracted/notes.py:save
    inputs: {version: pipeline.input.version, opening: opening.output, sections: sections.output}
edges:
  - {from: sort, to: sections}
  - {from: sections, to: opening}
  - {from: opening, to: save}
exit_nodes: [save]
