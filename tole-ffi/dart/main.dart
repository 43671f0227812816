/// A small host: dart main.dart LIBRARY HOME BASE_URL [MESSAGE]
///
/// With a message it takes a turn, and without one it resumes. Its one tool adds to a file.
library;

import 'dart:convert';
import 'dart:io';

import 'tole.dart';

void main(List<String> arguments) {
  final [library, home, baseUrl, ...message] = arguments;
  final conversation = Conversation.open(library, {
    'home': home,
    'store': 'sqlite',
    'session': 'dart',
    'base_url': baseUrl,
    'model': 'm',
    'tools': [
      {
        'name': 'add_note',
        'description': 'Add a line to the notebook',
        'parameters': jsonEncode({
          'type': 'object',
          'properties': {
            'line': {'type': 'string'},
          },
        }),
        'risk': 'write',
      },
    ],
  });

  if (message.isEmpty) {
    conversation.call('resume');
  } else {
    conversation.call('send', {'text': message.join(' ')});
  }
  for (final event in conversation.events()) {
    switch (event) {
      case {'type': 'approval', 'call': String call, 'tool': String tool}:
        print('Allow $tool? ${event['preview']} [y/n]');
        final answer = stdin.readLineSync() == 'y' ? 'yes' : 'no';
        conversation.call('answer', {'call': call, 'answer': answer});
      case {'type': 'run_tool', 'call': String call, 'arguments': String json}:
        final line = (jsonDecode(json) as Map<String, Object?>)['line'];
        File(
          '$home/notebook.txt',
        ).writeAsStringSync('$line\n', mode: FileMode.append, flush: true);
        conversation.call('tool_result', {
          'call': call,
          'ok': true,
          'output': 'added',
        });
      case {'type': 'turn_ended'}:
        print('${event['outcome']}: ${event['error'] ?? event['answer']}');
    }
  }
  conversation.close();
}
