/// tole's C ABI for Dart, with nothing but the SDK.
library;

import 'dart:convert';
import 'dart:ffi';

typedef _Text = Pointer<Uint8>;
typedef _Handle = Pointer<Void>;

class ToleException implements Exception {
  ToleException(this.kind, this.message);

  final String kind;
  final String message;

  @override
  String toString() => '$kind: $message';
}

/// One open session. Its calls block, so an app takes events on an isolate.
class Conversation {
  Conversation.open(String libraryPath, Map<String, Object?> config)
    : _library = DynamicLibrary.open(libraryPath) {
    final open = _library
        .lookupFunction<
          _Text Function(_Text, Pointer<_Handle>),
          _Text Function(_Text, Pointer<_Handle>)
        >('tole_open');
    final place = _calloc(1, sizeOf<_Handle>()).cast<_Handle>();
    try {
      id = _exchange(config, (text) => open(text, place)) as String;
      _handle = place.value;
    } finally {
      _free(place.cast());
    }
  }

  final DynamicLibrary _library;
  late final String id;
  late final _Handle _handle;

  late final _call = _library
      .lookupFunction<
        _Text Function(_Handle, _Text),
        _Text Function(_Handle, _Text)
      >('tole_call');
  late final _freeResult = _library
      .lookupFunction<Void Function(_Text), void Function(_Text)>('tole_free');

  Object? call(String op, [Map<String, Object?> fields = const {}]) =>
      _exchange({'op': op, ...fields}, (text) => _call(_handle, text));

  /// The events of the turn in progress, up to its `turn_ended`.
  Iterable<Map<String, Object?>> events() sync* {
    while (true) {
      final event = call('next_event', {'timeout_ms': 1000});
      if (event is! Map<String, Object?>) continue;
      yield event;
      if (event['type'] == 'turn_ended') return;
    }
  }

  void close() =>
      _library.lookupFunction<Void Function(_Handle), void Function(_Handle)>(
        'tole_close',
      )(_handle);

  Object? _exchange(Object request, _Text Function(_Text) function) {
    final bytes = utf8.encode(jsonEncode(request));
    final text = _calloc(bytes.length + 1, 1);
    text.asTypedList(bytes.length).setAll(0, bytes);
    final result = function(text);
    _free(text);

    var length = 0;
    while (result[length] != 0) {
      length++;
    }
    final reply = jsonDecode(utf8.decode(result.asTypedList(length)));
    _freeResult(result);
    if (reply case {'error': {'kind': String kind, 'message': String why}}) {
      throw ToleException(kind, why);
    }
    return (reply as Map<String, Object?>)['ok'];
  }
}

final _calloc = DynamicLibrary.process()
    .lookupFunction<_Text Function(Size, Size), _Text Function(int, int)>(
      'calloc',
    );
final _free = DynamicLibrary.process()
    .lookupFunction<Void Function(_Text), void Function(_Text)>('free');
